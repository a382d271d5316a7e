//! Syntax that sqlparser lacks and has no hook for, restated in tokens that it takes.
//!
//! Every token keeps its span, so positions and the text of a statement are unchanged. A clause
//! for which the tree has no place becomes comments, *asides*, that the binder reads back.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace, Word};

use crate::parse::is_word;

const RECORD_FUNCTIONS: &[&str] =
    &["json_to_record", "json_to_recordset", "jsonb_to_record", "jsonb_to_recordset"];

/// Rewrites the tokens of a whole text.
pub fn retag(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut has_struct, mut has_session) = (false, false);
    // Where each open bracket is, and where the one that closed last was opened.
    let (mut open, mut closed) = (Vec::new(), None);
    for index in 0..tokens.len() {
        let (before, rest) = tokens.split_at_mut(index);
        match &rest[0].token {
            Token::LParen => open.push(index),
            Token::RParen => closed = open.pop(),
            // sqlparser wants a name before a column definition list, so it gets the function's.
            Token::Word(word)
                if word.keyword == Keyword::AS
                    && ends_with(before, &Token::RParen)
                    && rest.get(1).is_some_and(|next| next.token == Token::LParen) =>
            {
                if let Some(call) =
                    closed.filter(|&call| ends_in(&before[..call], RECORD_FUNCTIONS))
                {
                    rest[0].token = before[call - 1].token.clone();
                }
            }
            Token::Word(word) if word.keyword == Keyword::STRUCT => has_struct = true,
            Token::Word(_) if !open.is_empty() && starts_session(rest) => has_session = true,
            Token::Word(word) if word.quote_style.is_none() => retag_word(before, rest),
            // sqlparser takes `.*` only after names, so after an expression it passes for a field.
            Token::Mul if follows_expression_and_dot(before) => rest[0].token = name("*"),
            // In a frame, sqlparser takes a plain string for the whole of an interval offset.
            Token::SingleQuotedString(text)
                if ends_in(before, &["rows", "range", "groups", "between", "and"])
                    || starts_session(&before[index.saturating_sub(3)..]) =>
            {
                rest[0].token = Token::EscapedStringLiteral(text.clone());
            }
            _ => {}
        }
    }
    if has_session {
        tokens = restate_sessions(tokens);
    }
    if has_struct { split_closing_angles(tokens) } else { tokens }
}

fn retag_word(before: &[TokenWithSpan], rest: &mut [TokenWithSpan]) {
    let token = |ahead: usize| rest.get(ahead).map_or(&Token::EOF, |token| &token.token);
    let opens = |ahead| *token(ahead) == Token::LParen;
    let is_any = |ahead, words: &[&str]| words.iter().any(|word| is_word(token(ahead), word));
    let is_call = opens(1) && !is_any(0, &["select", "values"]);
    if is_call && (ends_with(before, &Token::Period) || is_quantifier(before, token(0))) {
        if let Token::Word(word) = &mut rest[0].token {
            word.keyword = Keyword::NoKeyword;
        }
    } else if is_any(0, &["grouping"]) && is_any(1, &["sets"]) && opens(2) {
        rest[0].token = name("grouping sets");
        set_aside(&mut rest[1..2]);
    } else if is_any(0, &["all"]) && ends_in(before, &["by"]) && starts_group(token(1)) {
        // It is the default, the opposite of GROUP BY DISTINCT.
        set_aside(&mut rest[..1]);
    } else if is_any(0, &["rows"])
        && is_any(1, &["from"])
        && opens(2)
        && (opens(4) || *token(4) == Token::Period)
        && !(opens(3) || is_any(3, &["select", "values"]))
    {
        rest[0].token = name("rows from");
        set_aside(&mut rest[1..2]);
    } else if is_any(0, &["at"]) && is_any(1, &["local"]) && ends_operand(before) {
        // A cast is the only operator that follows its operand and binds as tightly.
        (rest[0].token, rest[1].token) = (Token::DoubleColon, name("at local"));
    } else if is_any(0, &["exclude"]) && ends_in(before, &["preceding", "following", "row"]) {
        let is_pair = |first, second| is_any(1, &[first]) && is_any(2, &[second]);
        if is_any(1, &["group", "ties"]) && *token(2) == Token::RParen {
            set_aside(&mut rest[..2]);
        } else if (is_pair("current", "row") || is_pair("no", "others"))
            && *token(3) == Token::RParen
        {
            set_aside(&mut rest[..3]);
        }
    } else if is_any(0, &["corresponding"]) && follows_set_operator(before) {
        if !(is_any(1, &["by"]) && opens(2)) {
            return set_aside(&mut rest[..1]);
        }
        let is_name = |ahead| matches!(token(ahead), Token::Word(_));
        let mut last = 3;
        while is_name(last) && *token(last + 1) == Token::Comma {
            last += 2;
        }
        if is_name(last) && *token(last + 1) == Token::RParen {
            set_aside(&mut rest[..last + 2]);
        }
    } else if let [TokenWithSpan { token: Token::Word(word), .. }, after @ ..] = rest {
        retag_for_time_joins(word, after.first().map_or(&Token::EOF, |next| &next.token));
    }
}

/// sqlparser's ASOF JOIN is another dialect's, so ours takes the place of its GLOBAL JOIN. And with
/// FOR SYSTEM_TIME it would take some ordinary aliases for that dialect's clauses.
fn retag_for_time_joins(word: &mut Word, next: &Token) {
    let starts_join = || {
        let words = ["join", "inner", "left", "right", "full", "cross", "natural"];
        words.iter().any(|word| is_word(next, word))
    };
    word.keyword = match word.keyword {
        Keyword::ASOF if starts_join() => Keyword::GLOBAL,
        Keyword::GLOBAL if starts_join() => Keyword::NoKeyword,
        Keyword::AT if !is_word(next, "time") => Keyword::NoKeyword,
        Keyword::BEFORE | Keyword::CHANGES => Keyword::NoKeyword,
        other => other,
    };
}

/// An unquoted word that is no keyword. With a space or a star in it, no text can spell it.
fn name(text: &str) -> Token {
    Token::Word(Word { value: text.to_owned(), quote_style: None, keyword: Keyword::NoKeyword })
}

fn set_aside(tokens: &mut [TokenWithSpan]) {
    for token in tokens {
        token.token = Token::Whitespace(match &token.token {
            Token::Word(word) if word.quote_style.is_some() => {
                Whitespace::MultiLineComment(word.value.clone())
            }
            Token::Word(word) => Whitespace::MultiLineComment(word.value.to_ascii_lowercase()),
            _ => Whitespace::Space,
        });
    }
}

fn ends_with(tokens: &[TokenWithSpan], last: &Token) -> bool {
    tokens.last().is_some_and(|token| token.token == *last)
}

fn ends_in(tokens: &[TokenWithSpan], words: &[&str]) -> bool {
    tokens.last().is_some_and(|last| words.iter().any(|word| is_word(&last.token, word)))
}

fn ends_operand(tokens: &[TokenWithSpan]) -> bool {
    tokens.last().is_some_and(|last| match &last.token {
        Token::Word(word) => word.keyword == Keyword::END || !super::is_reserved(word.keyword),
        Token::RParen | Token::RBracket | Token::SingleQuotedString(_) | Token::Placeholder(_) => {
            true
        }
        _ => false,
    })
}

fn starts_group(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword == Keyword::CASE || !super::is_reserved(word.keyword),
        other => matches!(other, Token::LParen | Token::Number(..)),
    }
}

fn follows_set_operator(before: &[TokenWithSpan]) -> bool {
    let end = before.len() - usize::from(ends_in(before, &["all", "distinct"]));
    ends_in(&before[..end], &["union", "intersect", "except"])
}

/// Whether a word is the ANY, SOME or ALL after an operator, which may be in `OPERATOR(...)`.
fn is_quantifier(before: &[TokenWithSpan], word: &Token) -> bool {
    use Token::{CustomBinaryOperator, Eq, Gt, GtEq, Lt, LtEq, Neq};
    let end = before.len() - usize::from(ends_with(before, &Token::RParen));
    let follows_operator = before[..end].last().is_some_and(|last| {
        matches!(last.token, Eq | Neq | Lt | LtEq | Gt | GtEq | CustomBinaryOperator(_))
    });
    ["any", "some", "all"].iter().any(|quantifier| is_word(word, quantifier))
        && (follows_operator || ends_in(before, &["like", "ilike"]))
}

fn follows_expression_and_dot(mut before: &[TokenWithSpan]) -> bool {
    while let [rest @ .., last, dot] = before
        && dot.token == Token::Period
    {
        match last.token {
            Token::RParen | Token::RBracket => return true,
            Token::Word(_) => before = rest,
            _ => break,
        }
    }
    false
}

fn starts_session(tokens: &[TokenWithSpan]) -> bool {
    matches!(tokens, [session, with, gap, ..] if is_word(&session.token, "session")
        && is_word(&with.token, "with")
        && is_word(&gap.token, "gap"))
}

/// Makes `RANGE g PRECEDING` of the frame `SESSION WITH GAP g`, with WITH GAP as an aside.
fn restate_sessions(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut restated: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len() + 1);
    // For each open bracket, whether it holds such a frame.
    let mut open = Vec::new();
    for token in tokens {
        if token.token == Token::LParen {
            open.push(false);
        } else if token.token == Token::RParen && open.pop() == Some(true) {
            let end = restated[restated.len() - 1].span.end;
            restated
                .push(TokenWithSpan::new(Token::make_keyword("PRECEDING"), Span::new(end, end)));
        }
        restated.push(token);
        let start = restated.len().saturating_sub(3);
        if let Some(has_frame) = open.last_mut().filter(|_| starts_session(&restated[start..])) {
            *has_frame = true;
            restated[start].token = Token::make_keyword("RANGE");
            set_aside(&mut restated[start + 1..]);
        }
    }
    restated
}

/// Cuts the `>>` that ends a STRUCT within a STRUCT.
fn split_closing_angles(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut split: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut open = 0_usize;
    for token in tokens {
        match &token.token {
            Token::Lt if ends_in(&split, &["struct"]) => open += 1,
            Token::Gt => open = open.saturating_sub(1),
            Token::SemiColon => open = 0,
            Token::CustomBinaryOperator(run)
                if run.len() <= open && run.bytes().all(|byte| byte == b'>') =>
            {
                open -= run.len();
                split.extend((0..run.len() as u64).map(|offset| {
                    let (mut start, mut end) = (token.span.start, token.span.start);
                    start.column += offset;
                    end.column += offset + 1;
                    TokenWithSpan::new(Token::Gt, Span::new(start, end))
                }));
                continue;
            }
            _ => {}
        }
        split.push(token);
    }
    split
}
