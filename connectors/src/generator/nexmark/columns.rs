//! Matches a source's columns to the attributes of events, by name.

use freshet_types::{DataType, Datum, Error, Field, Numeric, Result, datetime, error, row};
use nexmark::event::{Auction, Bid, Event, EventType, Person};

use self::Attribute::{Integer, Text, Time};
use crate::SourceField;

/// In the order of their numbers in `event_type`.
pub(super) const TYPES: [(&str, EventType); 3] =
    [("person", EventType::Person), ("auction", EventType::Auction), ("bid", EventType::Bid)];
const EVENT_TYPE: &str = "event_type";
/// The attribute that brings an event to its average size.
const PADDING: &str = "extra";

/// Reads one attribute of an event.
enum Attribute<E> {
    Integer(fn(&E) -> usize),
    Text(fn(&E) -> &str),
    /// In milliseconds since 1970.
    Time(fn(&E) -> u64),
}

type Attributes<E> = [(&'static str, Attribute<E>)];

static PERSON: &Attributes<Person> = &[
    ("id", Integer(|person| person.id)),
    ("name", Text(|person| &person.name)),
    ("email_address", Text(|person| &person.email_address)),
    ("credit_card", Text(|person| &person.credit_card)),
    ("city", Text(|person| &person.city)),
    ("state", Text(|person| &person.state)),
    ("date_time", Time(|person| person.date_time)),
    (PADDING, Text(|person| &person.extra)),
];

static AUCTION: &Attributes<Auction> = &[
    ("id", Integer(|auction| auction.id)),
    ("item_name", Text(|auction| &auction.item_name)),
    ("description", Text(|auction| &auction.description)),
    ("initial_bid", Integer(|auction| auction.initial_bid)),
    ("reserve", Integer(|auction| auction.reserve)),
    ("date_time", Time(|auction| auction.date_time)),
    ("expires", Time(|auction| auction.expires)),
    ("seller", Integer(|auction| auction.seller)),
    ("category", Integer(|auction| auction.category)),
    (PADDING, Text(|auction| &auction.extra)),
];

static BID: &Attributes<Bid> = &[
    ("auction", Integer(|bid| bid.auction)),
    ("bidder", Integer(|bid| bid.bidder)),
    ("price", Integer(|bid| bid.price)),
    ("channel", Text(|bid| &bid.channel)),
    ("url", Text(|bid| &bid.url)),
    ("date_time", Time(|bid| bid.date_time)),
    (PADDING, Text(|bid| &bid.extra)),
];

/// What a field holds.
pub(super) enum Column {
    /// A part of the message, which is not made from the event.
    Included,
    EventType,
    Member(EventType, Member),
    /// NULL in the events of other types.
    Struct(EventType, Vec<Member>),
}

/// An attribute, by its position in its event's table, and the type that it is wanted in.
pub(super) struct Member {
    position: usize,
    field: Field,
}

/// One column for each field, in a source of `only` one type of event or else of all.
pub(super) fn resolve(fields: &[SourceField], only: Option<EventType>) -> Result<Vec<Column>> {
    let column = |SourceField { field, part, .. }: &SourceField| match (part, only) {
        (Some(_), _) => Ok(Column::Included),
        (None, Some(only)) => Ok(Column::Member(only, member(only, field)?)),
        (None, None) => combined(field),
    };
    fields.iter().map(column).collect()
}

fn combined(field: &Field) -> Result<Column> {
    let event_type = TYPES.iter().find(|(name, _)| *name == field.name);
    match (event_type, &field.data_type) {
        (Some(&(_, event_type)), DataType::Struct(members)) => {
            let members = members.iter().map(|field| member(event_type, field));
            Ok(Column::Struct(event_type, members.collect::<Result<_>>()?))
        }
        (None, DataType::Int2 | DataType::Int4 | DataType::Int8) if field.name == EVENT_TYPE => {
            Ok(Column::EventType)
        }
        _ => Err(error!(
            UndefinedColumn,
            "nexmark has no column \"{}\" of type {}", field.name, field.data_type
        )
        .with_hint(
            "Set nexmark.table.type, or declare the integer event_type and the structs person, \
             auction and bid.",
        )),
    }
}

fn member(event_type: EventType, field: &Field) -> Result<Member> {
    let position = match event_type {
        EventType::Person => find(PERSON, field),
        EventType::Auction => find(AUCTION, field),
        EventType::Bid => find(BID, field),
    };
    Ok(Member { position: position?, field: field.clone() })
}

fn find<E>(attributes: &Attributes<E>, Field { name, data_type }: &Field) -> Result<usize> {
    let Some(position) = attributes.iter().position(|(known, _)| known == name) else {
        let names: Vec<_> = attributes.iter().map(|&(name, _)| name).collect();
        return Err(error!(UndefinedColumn, "nexmark has no column \"{name}\" in these events")
            .with_hint(format!("They have: {}.", names.join(", "))));
    };
    let types: &[DataType] = match attributes[position].1 {
        Integer(_) => &[DataType::Int8, DataType::Int4, DataType::Int2],
        Text(_) => &[DataType::Varchar, DataType::Text],
        Time(_) => &[DataType::Timestamp, DataType::Timestamptz],
    };
    if types.contains(data_type) { Ok(position) } else { Err(mismatch(name, data_type, &types[0])) }
}

fn mismatch(name: &str, given: &DataType, usual: &DataType) -> Error {
    error!(DatatypeMismatch, "column \"{name}\" of nexmark cannot be of type {given}")
        .with_hint(format!("Declare it as {usual}."))
}

impl Column {
    pub fn has_padding_of(&self, wanted: EventType) -> bool {
        let (event_type, members) = match self {
            Column::Included | Column::EventType => return false,
            Column::Member(event_type, member) => (event_type, std::slice::from_ref(member)),
            Column::Struct(event_type, members) => (event_type, &members[..]),
        };
        *event_type == wanted && members.iter().any(|member| member.field.name == PADDING)
    }

    /// Appends its value in `event`. An error appends nothing.
    pub fn push(&self, event: &Event, out: &mut Vec<u8>) -> Result<()> {
        let datum = match self {
            Column::Member(_, member) => member.value(event)?,
            Column::Struct(event_type, members) if *event_type == event.event_type() => {
                return row::push_struct(out, |out| {
                    members.iter().try_for_each(|it| it.value(event).map(|it| row::push(out, it)))
                });
            }
            Column::Struct(..) | Column::Included => Datum::Null,
            Column::EventType => Datum::Int(match event {
                Event::Person(_) => 0,
                Event::Auction(_) => 1,
                Event::Bid(_) => 2,
            }),
        };
        row::push(out, datum);
        Ok(())
    }
}

impl Member {
    fn value<'e>(&self, event: &'e Event) -> Result<Datum<'e>> {
        match event {
            Event::Person(person) => self.read(PERSON, person),
            Event::Auction(auction) => self.read(AUCTION, auction),
            Event::Bid(bid) => self.read(BID, bid),
        }
    }

    fn read<'e, E>(&self, attributes: &Attributes<E>, event: &'e E) -> Result<Datum<'e>> {
        Ok(match (&attributes[self.position].1, &self.field.data_type) {
            (Integer(read), DataType::Int8) => Datum::Int(read(event) as i64),
            (Integer(read), narrow) => {
                Datum::Int(Numeric::from(read(event) as i64).to_integer(narrow)?)
            }
            (Text(read), _) => Datum::text(read(event)),
            (Time(read), data_type) => {
                let micros =
                    i128::from(read(event)) * 1000 + i128::from(datetime::UNIX_EPOCH_MICROS);
                let time = datetime::check_timestamp(micros)?;
                match data_type {
                    DataType::Timestamp => Datum::Timestamp(time),
                    _ => Datum::Timestamptz(time),
                }
            }
        })
    }
}
