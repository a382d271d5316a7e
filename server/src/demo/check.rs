//! The demo's check of itself: the view against what was sent, and Redis against the view.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::pipeline::Row;
use super::traffic::Message;

/// Works out the view from the messages, and compares.
pub fn view(sent: &[Message], rows: &[Row]) -> Result<()> {
    let mut users = BTreeMap::new();
    let mut events: BTreeMap<u32, Vec<Value>> = BTreeMap::new();
    for message in sent {
        match message {
            Message::User { id, name, email, at } => {
                users.insert(*id, json!({"name": name, "email": email, "registrated": at}));
            }
            Message::Event { user_id, action, page, at } => {
                let event = json!({"event": action, "page": page, "event_timestamp": at});
                events.entry(*user_id).or_default().push(event);
            }
        }
    }
    let (expected, found) = (users.len(), rows.len());
    ensure!(expected == found, "the view has {found} rows for {expected} users");
    for row in rows {
        let id = row.id;
        let user = users.remove(&id).with_context(|| format!("the view has an extra user {id}"))?;
        let found: Value = serde_json::from_str(&row.user)?;
        ensure!(found == user, "the view has {found} for user {id}, who was sent as {user}");

        let no_events = || vec![json!({"event": null, "page": null, "event_timestamp": null})];
        let expected = sorted(events.remove(&id).unwrap_or_else(no_events));
        let found = sorted(serde_json::from_str(&row.events)?);
        ensure!(
            found == expected,
            "the view has {found} for user {id}, whose events are {expected}"
        );
    }
    Ok(())
}

/// Compares each row with the value that `get` finds for its id, byte for byte.
pub fn redis(rows: &[Row], mut get: impl FnMut(u32) -> Result<Option<String>>) -> Result<()> {
    for Row { id, user, events } in rows {
        let found = get(*id)?.with_context(|| format!("Redis has no key for user {id}"))?;
        let expected = format!("{user},{events}");
        ensure!(found == expected, "Redis has {found} for user {id}, and the view has {expected}");
    }
    Ok(())
}

/// Without an ORDER BY, an aggregate's elements may come in any order.
fn sorted(mut events: Vec<Value>) -> Value {
    events.iter_mut().for_each(Value::sort_all_objects);
    events.sort_by_cached_key(Value::to_string);
    Value::Array(events)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: &str = r#"{"name": "n", "email": "e", "registrated": "t"}"#;
    const EVENT: &str = r#"{"page": "p", "event": "a", "event_timestamp": "t"}"#;

    fn row(id: u32, events: usize) -> Row {
        Row { id, user: USER.into(), events: format!("[{}]", vec![EVENT; events].join(", ")) }
    }

    #[test]
    fn a_lost_or_repeated_message_is_found() {
        let event = || Message::Event { user_id: 1, action: "a", page: "p", at: "t".into() };
        let user = Message::User { id: 1, name: "n", email: "e".into(), at: "t".into() };
        let sent = [event(), user, event()];
        view(&sent, &[row(1, 2)]).unwrap();
        for wrong in [&[][..], &[row(1, 1)], &[row(1, 3)], &[row(2, 2)], &[row(1, 2), row(1, 2)]] {
            assert!(view(&sent, wrong).is_err());
        }
    }

    #[test]
    fn a_missing_or_stale_key_is_found() {
        let get = |_| Ok(Some(format!("{USER},[{EVENT}]")));
        redis(&[row(1, 1)], get).unwrap();
        assert!(redis(&[row(1, 2)], get).is_err());
        assert!(redis(&[row(1, 1)], |_| Ok(None)).is_err());
    }
}
