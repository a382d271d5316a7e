//! Text to a syntax tree, by recursive descent.
//!
//! A parenthesis may open an expression or a predicate, so both are read as a [`Node`], and each
//! operator checks which its operands are.

use std::mem;

use super::lexer::{Lexer, Token};
use super::{Comparison, LAST_LEVEL, MAX_HEIGHT, METHODS, Method, Node, Path, Pattern};
use super::{Predicate, Step};
use crate::{Error, Numeric, Result, error, jsonb, text};

/// The longest path, which bounds the memory of its tree.
const MAX_BYTES: usize = 1 << 20;
const DATE_METHODS: [&str; 6] =
    ["datetime", "date", "time", "time_tz", "timestamp", "timestamp_tz"];

impl Path {
    /// Reads a path.
    pub fn parse(input: &str) -> Result<Path> {
        if input.len() > MAX_BYTES {
            return Err(error!(ProgramLimitExceeded, "jsonpath exceeds {MAX_BYTES} bytes"));
        }
        let mut lexer = Lexer::new(input);
        let token = lexer.next()?;
        if token == Token::End {
            return Err(text::invalid_syntax("jsonpath", input));
        }
        let mut parser =
            Parser { lexer, token, patterns: Vec::new(), depth: 0, filters: 0, subscripts: 0 };
        let is_lax = parser.keyword("lax")? || !parser.keyword("strict")?;
        let body = parser.binary(0)?.node;
        if parser.token != Token::End {
            return Err(parser.unexpected());
        }
        Ok(Path { is_lax, body, patterns: parser.patterns })
    }
}

struct Tree {
    node: Node,
    height: usize,
}

impl Tree {
    fn above(height: usize, node: Node) -> Result<Tree> {
        if height < MAX_HEIGHT { Ok(Tree { node, height: height + 1 }) } else { Err(too_deep()) }
    }

    fn test(height: usize, predicate: Predicate) -> Result<Tree> {
        Tree::above(height, Node::Predicate(Box::new(predicate)))
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    patterns: Vec<Pattern>,
    /// How many operands are being read, and how many of them are filters and subscripts.
    depth: usize,
    filters: usize,
    subscripts: usize,
}

impl Parser<'_> {
    fn advance(&mut self) -> Result<Token> {
        Ok(mem::replace(&mut self.token, self.lexer.next()?))
    }

    fn unexpected(&self) -> Error {
        self.lexer.error("syntax error")
    }

    fn take_if(&mut self, is_wanted: bool) -> Result<bool> {
        if is_wanted {
            self.advance()?;
        }
        Ok(is_wanted)
    }

    fn symbol(&mut self, symbol: &'static str) -> Result<bool> {
        self.take_if(self.token == Token::Symbol(symbol))
    }

    fn at_keyword(&self, keyword: &str) -> bool {
        matches!(&self.token, Token::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    fn keyword(&mut self, keyword: &str) -> Result<bool> {
        self.take_if(self.at_keyword(keyword))
    }

    fn expect(&mut self, text: &'static str) -> Result<()> {
        if self.symbol(text)? || self.keyword(text)? { Ok(()) } else { Err(self.unexpected()) }
    }

    fn value(&self, node: Node) -> Result<Node> {
        if let Node::Predicate(_) = node { Err(self.unexpected()) } else { Ok(node) }
    }

    fn predicate(&self, node: Node) -> Result<Box<Predicate>> {
        if let Node::Predicate(predicate) = node { Ok(predicate) } else { Err(self.unexpected()) }
    }

    /// How tightly the operator at hand binds.
    fn precedence(&self) -> Option<u8> {
        Some(match self.token {
            Token::Symbol("||") => 0,
            Token::Symbol("&&") => 1,
            Token::Symbol("+" | "-") => 3,
            Token::Symbol("*" | "/" | "%") => 4,
            Token::Symbol(symbol) if Comparison::written(symbol).is_some() => 2,
            _ if self.at_keyword("starts") || self.at_keyword("like_regex") => 2,
            _ => return None,
        })
    }

    fn binary(&mut self, least: u8) -> Result<Tree> {
        let mut left = self.operand()?;
        while let Some(precedence) = self.precedence().filter(|&found| found >= least) {
            left = match precedence {
                0 | 1 => self.connective(left, precedence)?,
                _ => self.operation(left, precedence)?,
            };
        }
        Ok(left)
    }

    fn connective(&mut self, left: Tree, precedence: u8) -> Result<Tree> {
        let first = self.predicate(left.node)?;
        self.advance()?;
        let right = self.binary(precedence + 1)?;
        let join = if precedence == 0 { Predicate::Or } else { Predicate::And };
        Tree::test(left.height.max(right.height), join(first, self.predicate(right.node)?))
    }

    fn operation(&mut self, left: Tree, precedence: u8) -> Result<Tree> {
        let first = self.value(left.node)?;
        let Token::Symbol(symbol) = self.token else {
            return Tree::test(left.height, self.string_test(first)?);
        };
        self.advance()?;
        let right = self.binary(precedence + 1)?;
        let (height, second) = (left.height.max(right.height), self.value(right.node)?);
        match Comparison::written(symbol) {
            Some(comparison) => Tree::test(height, Predicate::Compare(comparison, first, second)),
            None => {
                let operator = char::from(symbol.as_bytes()[0]);
                Tree::above(height, Node::Arithmetic(operator, first.into(), second.into()))
            }
        }
    }

    fn string_test(&mut self, operand: Node) -> Result<Predicate> {
        if self.keyword("starts")? {
            self.expect("with")?;
            if !matches!(self.token, Token::String(_) | Token::Variable(_)) {
                return Err(self.unexpected());
            }
            return Ok(Predicate::StartsWith(operand, self.leaf()?));
        }
        self.advance()?;
        let text = self.string()?;
        let given = if self.keyword("flag")? { self.string()? } else { String::new() };
        if let Some(flag) = given.chars().find(|&flag| !"ismxq".contains(flag)) {
            return Err(error!(SyntaxError, "invalid input syntax for type jsonpath").with_detail(
                format!("Unrecognized flag character \"{flag}\" in LIKE_REGEX predicate."),
            ));
        }
        if given.contains('x') && !given.contains('q') {
            return Err(error!(
                FeatureNotSupported,
                "XQuery \"x\" flag (expanded regular expressions) is not implemented"
            ));
        }
        let flags = "ismxq".chars().filter(|&flag| given.contains(flag)).collect();
        self.patterns.push(Pattern { text, flags });
        Ok(Predicate::LikeRegex(operand, self.patterns.len() - 1))
    }

    fn string(&mut self) -> Result<String> {
        let Token::String(text) = &mut self.token else { return Err(self.unexpected()) };
        let text = mem::take(text);
        self.advance()?;
        Ok(text)
    }

    fn operand(&mut self) -> Result<Tree> {
        // The printer puts up to two of these calls around each level of a tree.
        if self.depth > 2 * MAX_HEIGHT {
            return Err(too_deep());
        }
        self.depth += 1;
        let tree = match self.token {
            Token::Symbol("+" | "-") => self.signed(),
            Token::Symbol("!") => self.negation(),
            Token::Symbol("(") => self.parenthesized(),
            _ if self.at_keyword("exists") => self.exists(),
            _ => self.leaf().and_then(|node| self.steps(Tree { node, height: 0 })),
        };
        self.depth -= 1;
        tree
    }

    fn signed(&mut self) -> Result<Tree> {
        let is_minus = self.advance()? == Token::Symbol("-");
        let operand = self.operand()?;
        match self.value(operand.node)? {
            Node::Literal(text) if jsonb::kind(text.as_bytes()) == jsonb::Kind::Number => {
                let text = if is_minus { Numeric::parse(&text)?.neg().to_string() } else { text };
                Ok(Tree { node: Node::Literal(text), height: 0 })
            }
            node => Tree::above(operand.height, Node::Signed(is_minus, node.into())),
        }
    }

    fn negation(&mut self) -> Result<Tree> {
        self.advance()?;
        let inner = if self.at_keyword("exists") { self.exists()? } else { self.enclosed(true)? };
        Tree::test(inner.height, Predicate::Not(self.predicate(inner.node)?))
    }

    fn exists(&mut self) -> Result<Tree> {
        self.advance()?;
        let inner = self.enclosed(false)?;
        Tree::test(inner.height, Predicate::Exists(inner.node))
    }

    /// A predicate, or else an expression, in parentheses.
    fn enclosed(&mut self, is_predicate: bool) -> Result<Tree> {
        self.expect("(")?;
        let inner = self.binary(if is_predicate { 0 } else { 3 })?;
        if matches!(inner.node, Node::Predicate(_)) != is_predicate {
            return Err(self.unexpected());
        }
        self.expect(")")?;
        Ok(inner)
    }

    fn parenthesized(&mut self) -> Result<Tree> {
        self.advance()?;
        let inner = self.binary(0)?;
        self.expect(")")?;
        if !self.at_keyword("is") {
            return self.steps(inner);
        }
        let predicate = self.predicate(inner.node)?;
        self.advance()?;
        self.expect("unknown")?;
        Tree::test(inner.height, Predicate::IsUnknown(predicate))
    }

    fn leaf(&mut self) -> Result<Node> {
        let node = match &self.token {
            Token::Symbol("$") => Node::Root,
            Token::Symbol("@") if self.filters > 0 => Node::Current,
            Token::Symbol("@") => {
                return Err(error!(SyntaxError, "@ is not allowed in root expressions"));
            }
            Token::Variable(name) => Node::Variable(name.clone()),
            Token::String(text) => Node::Literal(super::print::quoted(text)),
            Token::Number(number) => Node::Literal(number.to_string()),
            Token::Word(word) if matches!(word.as_str(), "true" | "false" | "null") => {
                Node::Literal(word.clone())
            }
            _ if !self.at_keyword("last") => return Err(self.unexpected()),
            _ if self.subscripts > 0 => Node::Last,
            _ => return Err(error!(SyntaxError, "LAST is allowed only in array subscripts")),
        };
        self.advance()?;
        Ok(node)
    }

    fn steps(&mut self, start: Tree) -> Result<Tree> {
        let (head, mut steps, mut height) = match start.node {
            Node::Chain(head, steps) => (*head, steps, start.height - 1),
            node => (node, Vec::new(), start.height),
        };
        loop {
            steps.push(if self.symbol(".")? {
                self.after_dot()?
            } else if self.symbol("[")? {
                self.subscripts(&mut height)?
            } else if self.symbol("?")? {
                self.filters += 1;
                let condition = self.enclosed(true)?;
                self.filters -= 1;
                height = height.max(condition.height);
                Step::Filter(*self.predicate(condition.node)?)
            } else if steps.is_empty() {
                return Ok(Tree { node: head, height });
            } else {
                return Tree::above(height, Node::Chain(head.into(), steps));
            });
        }
    }

    fn subscripts(&mut self, height: &mut usize) -> Result<Step> {
        if self.symbol("*")? {
            return self.expect("]").map(|()| Step::Elements);
        }
        let mut index = |parser: &mut Self| {
            let tree = parser.binary(3)?;
            *height = tree.height.max(*height);
            parser.value(tree.node)
        };
        let mut ranges = Vec::new();
        self.subscripts += 1;
        while ranges.is_empty() || self.symbol(",")? {
            let from = index(self)?;
            ranges.push((from, if self.keyword("to")? { Some(index(self)?) } else { None }));
        }
        self.subscripts -= 1;
        self.expect("]").map(|()| Step::Subscripts(ranges))
    }

    fn after_dot(&mut self) -> Result<Step> {
        if !matches!(self.token, Token::Symbol("*" | "**") | Token::Word(_) | Token::String(_)) {
            return Err(self.unexpected());
        }
        match self.advance()? {
            Token::Word(name) if self.token == Token::Symbol("(") => self.method(&name),
            Token::Word(name) | Token::String(name) => Ok(Step::Member(name)),
            Token::Symbol("*") => Ok(Step::Members),
            _ if !self.symbol("{")? => Ok(Step::Descendants(0, LAST_LEVEL)),
            _ => {
                let first = self.level()?;
                let last = if self.keyword("to")? { self.level()? } else { first };
                self.expect("}").map(|()| Step::Descendants(first, last))
            }
        }
    }

    fn level(&mut self) -> Result<u32> {
        if self.keyword("last")? {
            return Ok(LAST_LEVEL);
        }
        let level = self.integer()?;
        i32::try_from(level).map(i32::cast_unsigned).map_err(|_| {
            error!(NumericValueOutOfRange, "value \"{level}\" is out of range for type integer")
        })
    }

    fn integer(&mut self) -> Result<i64> {
        let value = match &self.token {
            Token::Number(number) if number.scale() == 0 => number.to_i64()?,
            _ => return Err(self.unexpected()),
        };
        self.advance().map(|_| value)
    }

    fn method(&mut self, name: &str) -> Result<Step> {
        let name = name.to_ascii_lowercase();
        if DATE_METHODS.contains(&name.as_str()) {
            return Err(Error::unsupported(format_args!("jsonpath item method .{name}()"))
                .with_hint("Select the string, and cast it to a date or time type in SQL."));
        }
        let found = METHODS.iter().find(|(_, known)| *known == name);
        let (method, _) = *found.ok_or_else(|| self.unexpected())?;
        self.advance()?;
        let mut arguments = Vec::new();
        let takes_some = method == Method::Decimal && self.token != Token::Symbol(")");
        while takes_some && (arguments.is_empty() || self.symbol(",")?) {
            let is_minus = !self.symbol("+")? && self.symbol("-")?;
            arguments.push(self.integer()? * if is_minus { -1 } else { 1 });
        }
        if arguments.len() > 2 {
            return Err(error!(SyntaxError, "invalid input syntax for type jsonpath")
                .with_detail(".decimal() can only have an optional precision[,scale]."));
        }
        self.expect(")").map(|()| Step::Method(method, arguments))
    }
}

fn too_deep() -> Error {
    error!(StatementTooComplex, "stack depth limit exceeded")
        .with_detail(format!("A jsonpath may be nested at most {MAX_HEIGHT} levels deep."))
}
