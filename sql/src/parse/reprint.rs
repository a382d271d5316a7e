//! Keeps the text of a definition true to the names that things have now.

use std::ops::Range;
use std::sync::Arc;

use freshet_catalog::{Catalog, Column, Included, Kind, Object, ObjectId, OnConflict, Relation};
use freshet_types::{DataType, Options};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::is_reserved;
use super::syntax::{Name, Syntax};
use super::tokens::{Text, is_word, position, tokenize};

/// A name as it must be written to be read back.
pub(crate) fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name.chars().all(|next| matches!(next, 'a'..='z' | '0'..='9' | '_'))
        && !matches!(Token::make_keyword(name), Token::Word(word) if is_reserved(word.keyword));
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn qualified(object: &Object) -> String {
    match object.schema.is_empty() || object.index.is_some() {
        true => quote_name(&object.name),
        false => format!("{}.{}", quote_name(&object.schema), quote_name(&object.name)),
    }
}

fn tokens_of(sql: &str) -> Vec<TokenWithSpan> {
    tokenize(sql, &Text::new(sql)).unwrap_or_default()
}

fn is_name(token: &TokenWithSpan, name: &str) -> bool {
    matches!(&token.token, Token::Word(word) if Name::from(&word.to_ident(token.span)).text == name)
}

/// Replaces stretches of tokens, none of which overlap.
fn replace(sql: &str, mut replacements: Vec<(&[TokenWithSpan], String)>) -> String {
    let characters: Vec<char> = sql.chars().collect();
    replacements.sort_by_key(|(tokens, _)| position(tokens[0].span));
    replacements.dedup_by_key(|(tokens, _)| position(tokens[0].span));
    let (mut text, mut copied) = (String::new(), 0);
    for (tokens, new) in replacements {
        text.extend(characters.get(copied..position(tokens[0].span) - 1).unwrap_or_default());
        text += &new;
        copied = tokens[tokens.len() - 1].span.end.column as usize - 1;
    }
    text.extend(&characters[copied..]);
    text
}

/// An expression over a table's columns, after one of them is renamed.
pub(crate) fn with_column_renamed(sql: &str, from: &str, to: &str) -> String {
    let tokens = tokens_of(sql);
    let is_column = |&at: &usize| {
        is_name(&tokens[at], from)
            && tokens.get(at + 1).is_none_or(|next| next.token != Token::LParen)
            && (at == 0 || tokens[at - 1].token != Token::DoubleColon)
    };
    let found = (0..tokens.len()).filter(is_column);
    replace(sql, found.map(|at| (&tokens[at..=at], quote_name(to))).collect())
}

/// An object's definition, with its own name and those of the objects that it names as they are now.
pub fn definition(object: &Object, catalog: &Catalog) -> String {
    let start = || format!("{} {}", object.kind().tag("CREATE"), qualified(object));
    let definition = match object.kind() {
        Kind::Secret => return format!("{} WITH (backend = 'meta') AS '[REDACTED]'", start()),
        Kind::Connection => format!("{}{}", start(), options_onwards(&object.definition)),
        _ => with_relations_renamed(object, catalog),
    };
    let Some(links) = object.connector().map(|spec| &spec.links.objects) else { return definition };
    let source = links.get(Options::SOURCE).and_then(|&id| catalog.get(ObjectId(id)));
    if let Some(source) = source {
        let tokens = tokens_of(&definition);
        let name = source_name(&tokens).map(|name| (&tokens[name], qualified(source)));
        return replace(&definition, name.into_iter().collect());
    }
    let relink = |option: &str, item| {
        let Some(linked) = links.get(option).and_then(|&id| catalog.get(ObjectId(id))) else {
            return Some(item);
        };
        let word = if linked.kind() == Kind::Secret { "SECRET " } else { "" };
        let file = if Options::holding_contents(option) == option { "" } else { " AS FILE" };
        Some(format!("{option} = {word}{}{file}", qualified(linked)))
    };
    if links.is_empty() { definition } else { with_options(&definition, relink, []) }
}

/// A definition whose option lists have what `change` makes of each option's name and text. The
/// WITH list then has the `added` ones.
pub(crate) fn with_options(
    definition: &str,
    change: impl Fn(&str, String) -> Option<String>,
    added: impl IntoIterator<Item = String>,
) -> String {
    let (tokens, text) = (tokens_of(definition), Text::new(definition));
    let Some(start) = options_start(&tokens) else { return definition.to_owned() };
    let (mut added, mut replacements) = (added.into_iter(), Vec::new());
    for stretch in tokens[start + 1..].split_inclusive(|token| token.token == Token::RParen) {
        let opening = stretch.iter().position(|token| token.token == Token::LParen);
        let Some(list @ [_, items @ .., _]) = opening.map(|at| &stretch[at..]) else { continue };
        let is_after_encode = !replacements.is_empty();
        let kept = items.split(|token| token.token == Token::Comma).filter_map(|item| {
            let words = item.iter().take_while(|token| token.token != Token::Eq);
            let name = words.filter_map(|token| match &token.token {
                Token::Word(word) => Some(Name::from(&word.to_ident(token.span)).text),
                _ => None,
            });
            let span = item.first()?.span.union(&item.last()?.span);
            let name = Vec::from_iter(name).join(".");
            let name = if is_after_encode { Options::after_encode(&name) } else { &name };
            change(name, String::from_iter(text.slice(span)))
        });
        let items = Vec::from_iter(kept.chain(added.by_ref()));
        replacements.push((list, format!("({})", items.join(", "))));
    }
    replace(definition, replacements)
}

/// The index of the WITH that starts an option list.
pub(super) fn options_start(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut pairs = tokens.windows(2);
    pairs.position(|pair| is_word(&pair[0].token, "with") && pair[1].token == Token::LParen)
}

/// The tokens that name the source, in a definition that ends with `FROM source TABLE 'name'`.
fn source_name(tokens: &[TokenWithSpan]) -> Option<Range<usize>> {
    let end = tokens.len().checked_sub(2).filter(|&at| is_word(&tokens[at].token, "table"))?;
    let mut starts = (1..end).rev().step_by(2);
    starts.find(|&at| tokens[at - 1].token != Token::Period).map(|start| start..end)
}

/// A space and the end of a definition, from its option list or its source on; nothing if it has
/// neither.
fn options_onwards(definition: &str) -> String {
    let tokens = tokens_of(definition);
    let from = || source_name(&tokens).map(|name| name.start - 1);
    let Some(start) = options_start(&tokens).or_else(from) else { return String::new() };
    [' '].into_iter().chain(definition.chars().skip(position(tokens[start].span) - 1)).collect()
}

fn with_relations_renamed(object: &Object, catalog: &Catalog) -> String {
    let statement = super::parse(&object.definition).ok().and_then(|mut all| all.pop());
    let Some(parsed) = statement.as_ref().map(|statement| &statement.0) else {
        return object.definition.clone();
    };
    let path = |first: usize, parts: usize| parsed.tokens.get(first..first + 2 * parts - 1);
    let mut replacements = Vec::new();
    if let Syntax::Create(create) = &parsed.syntax
        && let [qualifiers @ .., name] = &create.name[..]
        && (name.text != object.name || qualifiers.last().is_some_and(|s| s.text != object.schema))
    {
        let first = parsed.tokens.partition_point(|t| position(t.span) < create.name[0].position);
        replacements.extend(path(first, create.name.len()).map(|own| (own, qualified(object))));
    }
    let query = parsed.tokens.iter().position(|token| is_word(&token.token, "select"));
    for reference in &object.references {
        let name = &reference.path[reference.path.len() - 1];
        let has_changed = |now: &&Arc<Object>| now.name != *name || now.schema != reference.schema;
        let Some(now) = catalog.get(reference.object).filter(has_changed) else { continue };
        for &first in &reference.tokens {
            let Some(written) = path(first, reference.path.len()) else { continue };
            let mut new = format!("{}.{}", quote_name(&now.schema), quote_name(&now.name));
            // The query may qualify its columns by the old name.
            let is_in_from = now.function().is_none()
                && query.is_some_and(|query| query < first)
                && !is_word(&parsed.tokens[first - 1].token, "table");
            let call_end = time_window_end(&parsed.tokens, first);
            let last = call_end.unwrap_or(first + written.len() - 1);
            let has_alias = parsed.tokens.get(last + 1).is_some_and(starts_alias);
            if now.name != *name && is_in_from && !has_alias {
                let alias = format!(" AS {}", quote_name(name));
                match call_end {
                    Some(end) => {
                        replacements.push((&parsed.tokens[end..=end], format!("){alias}")))
                    }
                    None => new += &alias,
                }
            }
            replacements
                .extend(is_name(&written[written.len() - 1], name).then_some((written, new)));
        }
    }
    replace(&object.definition, replacements)
}

/// Where the call of TUMBLE or HOP closes whose first argument starts at `first`, if there is one.
fn time_window_end(tokens: &[TokenWithSpan], first: usize) -> Option<usize> {
    let [.., function, bracket] = &tokens[..first] else { return None };
    if bracket.token != Token::LParen || !(is_name(function, "tumble") || is_name(function, "hop"))
    {
        return None;
    }
    let mut depth = 1;
    (first..tokens.len()).find(|&at| {
        let token = &tokens[at].token;
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        depth == 0
    })
}

fn starts_alias(next: &TokenWithSpan) -> bool {
    use Keyword::{AS, LEFT, RIGHT};
    matches!(&next.token, Token::Word(word)
        if word.keyword == AS || !is_reserved(word.keyword) && !matches!(word.keyword, LEFT | RIGHT))
}

/// The statement that would create a table or source with the columns that it has now.
pub(crate) fn stored_definition(object: &Object) -> String {
    let (create, name) = (object.kind().tag("CREATE"), qualified(object));
    let shape = shape(&object.relation, object.kind() == Kind::Table);
    format!("{create} {name} {shape}{}", options_onwards(&object.definition))
}

fn shape(relation: &Relation, is_table: bool) -> String {
    let names = |positions: &[usize]| {
        let names = positions.iter().map(|&at| quote_name(&relation.columns[at].name));
        names.collect::<Vec<_>>().join(", ")
    };
    let mut elements = Vec::new();
    for (position, column) in relation.visible().filter(|(_, column)| column.included.is_none()) {
        let data_type = column.declared_type.clone().unwrap_or_else(|| {
            // Without a length, `character` would be read as `character(1)`.
            match column.modifier.is_none() && column.data_type.contains(&DataType::Char) {
                true => column.data_type.brief().to_string(),
                false => column.type_name(),
            }
        });
        let mut element = format!("{} {data_type}", quote_name(&column.name));
        if let Some(value) = &column.declared_value {
            element += if column.generated.is_some() { " AS " } else { " DEFAULT " };
            element += value;
        }
        if column.not_null && !relation.key.contains(&position) {
            element += " NOT NULL";
        }
        elements.push(element);
    }
    if relation.row_id().is_none() {
        let name =
            relation.key_name.as_ref().map(|name| format!("CONSTRAINT {} ", quote_name(name)));
        elements.push(format!(
            "{}PRIMARY KEY ({})",
            name.unwrap_or_default(),
            names(&relation.key)
        ));
    }
    elements.extend(relation.event_time.iter().map(|time| {
        let ttl = if time.expires_rows { " WITH TTL" } else { "" };
        format!("WATERMARK FOR {} AS {}{ttl}", names(&[time.column]), time.declared)
    }));
    let mut text = format!("({})", elements.join(", "));
    text += match relation.on_conflict {
        _ if relation.append_only && is_table => " APPEND ONLY",
        OnConflict::Overwrite => "",
        OnConflict::Ignore => " ON CONFLICT DO NOTHING",
        OnConflict::UpdateIfNotNull => " ON CONFLICT DO UPDATE IF NOT NULL",
    };
    if !relation.version.is_empty() {
        text += &format!(" WITH VERSION COLUMN ({})", names(&relation.version));
    }
    text.extend(relation.visible().filter_map(|(_, column)| include_clause(column)));
    text
}

fn include_clause(column: &Column) -> Option<String> {
    let included = column.included.as_ref()?;
    let mut clause = format!(" INCLUDE {}", included.word());
    if let Included::Header(Some(name)) = included {
        clause += &format!(" '{}' {}", name.replace('\'', "''"), column.type_name());
    }
    Some(format!("{clause} AS {}", quote_name(&column.name)))
}
