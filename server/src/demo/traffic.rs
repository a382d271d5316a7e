//! The generated users and events.
//!
//! Only the newest few users are active, each for a bounded number of events, so no row of the
//! view grows without end however long the demo runs.

use std::collections::VecDeque;
use std::fmt;

use serde_json::{Value, json};

/// What is notable about the first three users, whose messages are scripted.
pub const STORIES: [&str; 3] = [
    "signed up, then did two things",
    "the event was sent before the user was",
    "no events, so the LEFT JOIN gives one of nulls",
];

const OPENING_USERS: u32 = 100;
const ACTIVE_USERS: usize = 5;
const MAX_EVENTS_PER_USER: u32 = 8;

const NAMES: [&str; 8] = ["Otter", "Heron", "Newt", "Beaver", "Dipper", "Trout", "Mayfly", "Vole"];
const ACTIONS: [&str; 3] = ["view", "click", "scroll"];
const PAGES: [&str; 5] = ["/home", "/docs", "/pricing", "/blog", "/cart"];

/// One Kafka message. Times are in UTC, in the form that jsonb prints.
pub enum Message {
    User { id: u32, name: &'static str, email: String, at: String },
    Event { user_id: u32, action: &'static str, page: &'static str, at: String },
}

impl Message {
    pub fn user_id(&self) -> u32 {
        let (Message::User { id, .. } | Message::Event { user_id: id, .. }) = self;
        *id
    }

    pub fn to_json(&self) -> Value {
        match self {
            Message::User { id, name, email, at } => {
                json!({"user_id": id, "name": name, "email": email, "event_timestamp": at})
            }
            Message::Event { user_id, action, page, at } => {
                json!({"user_id": user_id, "event": action, "page": page, "event_timestamp": at})
            }
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Message::User { id, .. } => write!(f, "user {id}: signed up"),
            Message::Event { user_id, action, page, .. } => {
                write!(f, "user {user_id}: {action} {page}")
            }
        }
    }
}

#[derive(Default)]
pub struct Traffic {
    users: u32,
    events: u64,
    /// Users with events still to come, and how many.
    active: VecDeque<(u32, u32)>,
}

impl Traffic {
    pub fn users(&self) -> u32 {
        self.users
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    /// The messages that the demo starts with: those of [`STORIES`], then a crowd.
    pub fn opening(&mut self) -> Vec<Message> {
        let mut messages = vec![self.user(), self.event(1), self.event(1)];
        messages.extend([self.event(2), self.user(), self.user()]);
        while self.users < OPENING_USERS {
            messages.push(self.next_message());
        }
        messages
    }

    pub fn next_message(&mut self) -> Message {
        if self.active.len() < ACTIVE_USERS {
            let user = self.user();
            self.active.push_back((self.users, rand::random_range(1..=MAX_EVENTS_PER_USER)));
            return user;
        }
        let (id, left) = self.active.pop_front().expect("there are active users");
        if left > 1 {
            self.active.push_back((id, left - 1));
        }
        self.event(id)
    }

    fn user(&mut self) -> Message {
        let name = NAMES[self.users as usize % NAMES.len()];
        self.users += 1;
        let email = format!("{}{}@example.com", name.to_lowercase(), self.users);
        Message::User { id: self.users, name, email, at: now() }
    }

    fn event(&mut self, user_id: u32) -> Message {
        let turn = self.events as usize;
        self.events += 1;
        let (action, page) = (ACTIONS[turn % ACTIONS.len()], PAGES[turn % PAGES.len()]);
        Message::Event { user_id, action, page, at: now() }
    }
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S").to_string()
}
