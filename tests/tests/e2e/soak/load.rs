//! The input of a run: Kafka messages, good and bad, and DML.

use freshet_tests::{Message, Producer};
use rand::RngExt;
use rand::rngs::StdRng;

use super::Run;
use super::link::Link;
use super::model::{Event, Holding, PARTITIONS, Table, pairs};
use super::shape::select_table;

/// Accounts and prices have ids below this.
const IDS: i64 = 60;

/// The name of the count of acknowledged DML statements.
pub const ACKNOWLEDGED: &str = "writes acknowledged";

/// Writes to the topics `events` and `prices`.
pub struct Publisher<'a> {
    run: &'a Run,
    random: StdRng,
    producer: Producer,
}

impl<'a> Publisher<'a> {
    pub fn new(run: &'a Run, random: StdRng) -> Publisher<'a> {
        let producer = run.kafka().producer_with(&[("enable.idempotence", "true")]);
        Publisher { run, random, producer }
    }

    pub fn step(&mut self) {
        let (kafka, partition) = (self.run.kafka(), self.random.random_range(0..PARTITIONS));
        match self.random.random_range(0..40) {
            0 => {
                let (transaction, (events, payloads)) = (kafka.transaction(), self.draw(partition));
                transaction.produce("events", partition as i32, payloads);
                // Only from here on may they be seen.
                self.record(partition, &events);
                transaction.commit();
                self.run.count("Kafka transactions committed", 1);
            }
            1 => {
                let transaction = kafka.transaction();
                transaction.produce("events", partition as i32, self.draw(partition).1);
                self.send_events(partition);
                transaction.produce("events", partition as i32, self.draw(partition).1);
                transaction.abort();
                self.run.count("Kafka transactions aborted", 1);
            }
            2..5 => {
                self.run.model().events.bad += 2;
                self.producer.produce("events", partition as i32, ["{\"part\": ", "[]"]);
                self.run.count("Kafka messages that are not objects", 2);
            }
            5..15 => self.send_prices(),
            _ => self.send_events(partition),
        }
    }

    /// The next events of a partition, and their messages.
    fn draw(&mut self, partition: usize) -> (Vec<Event>, Vec<String>) {
        let (end, random) = (self.run.model().events.ends()[partition], &mut self.random);
        let seqs = end + 1..=end + random.random_range(1..30);
        let draw = |seq| {
            let account = random.random_range(0..IDS);
            let amount = random.random_bool(0.98).then(|| random.random_range(0..100_i64));
            let payload = serde_json::json!({
                "part": partition,
                "seq": seq,
                "account": account,
                "amount": amount.map_or("plenty".into(), serde_json::Value::from),
                "note": "x".repeat(random.random_range(0..200)),
            });
            (Event { account, amount }, payload.to_string())
        };
        seqs.map(draw).unzip()
    }

    fn record(&self, partition: usize, events: &[Event]) {
        events.iter().for_each(|event| self.run.model().events.push(partition, *event));
        self.run.count("Kafka messages", events.len());
    }

    fn send_events(&mut self, partition: usize) {
        let (events, payloads) = self.draw(partition);
        self.record(partition, &events);
        self.producer.produce("events", partition as i32, payloads);
    }

    fn send_prices(&mut self) {
        for _ in 0..3 {
            let (id, balance) = (self.random.random_range(0..IDS), self.random.random_range(2..50));
            let is_kept = self.random.random_bool(0.7);
            let (version, _) = self.run.model().prices.write(|table, version| match is_kept {
                true => table.insert(id, Holding { balance, version }),
                false => table.remove(&id),
            });
            let key = id.to_string();
            let row = format!(r#"{{"id": {id}, "balance": {balance}, "version": {version}}}"#);
            let (key, payload) = (Some(key.as_bytes()), is_kept.then_some(row.as_bytes()));
            self.producer.send("prices", Message { key, payload, ..Message::default() });
            self.run.count("Kafka upserts and tombstones", 1);
        }
        self.producer.flush();
    }
}

/// The only writer of `accounts`.
pub struct Writer<'a> {
    run: &'a Run,
    random: StdRng,
    link: Link<'a>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a Run, random: StdRng) -> Writer<'a> {
        Writer { run, random, link: Link::new(run) }
    }

    pub fn step(&mut self) -> Option<()> {
        let before = pairs(self.run.model().accounts.latest());
        let random = &mut self.random;
        let (write, statement) = self.run.model().accounts.write(|table, version| {
            if random.random_bool(0.8) {
                return change(table, version, random);
            }
            let changes = [(); 3].map(|()| change(table, version, random));
            format!("BEGIN; {}; COMMIT", changes.join("; "))
        });
        if self.link.attempt(&statement) {
            self.run.model().accounts.confirm(write);
            self.run.count(ACKNOWLEDGED, 1);
            return Some(());
        }
        self.link.fence()?;
        let shown = self.link.read(&select_table("accounts"), "accounts")?;
        let accounts = &mut self.run.model().accounts;
        if shown == pairs(accounts.latest()) {
            accounts.confirm(write);
            self.run.count("writes unacknowledged, and wholly there", 1);
        } else {
            assert_eq!(shown, before, "accounts is neither as before nor as after: {statement}");
            accounts.retract();
            self.run.count("writes unacknowledged, and not there at all", 1);
        }
        Some(())
    }
}

/// Changes several rows of `table`, and gives the statement that does the same.
fn change(table: &mut Table, version: u64, random: &mut StdRng) -> String {
    let divisor = random.random_range(3..12);
    let remainder = random.random_range(0..divisor);
    let ids = (0..IDS).filter(|id| id % divisor == remainder);
    let (filter, amount) = (format!("id % {divisor} = {remainder}"), random.random_range(-50..50));
    match random.random_range(0..5) {
        0 => {
            table.retain(|id, _| id % divisor != remainder);
            format!("DELETE FROM accounts WHERE {filter}")
        }
        1 | 2 => {
            for id in ids {
                let add = |row: &mut Holding| {
                    *row = Holding { balance: row.balance + amount, version };
                };
                table.entry(id).and_modify(add);
            }
            format!(
                "UPDATE accounts SET balance = balance + {amount}, version = {version}
                 WHERE {filter}"
            )
        }
        _ => {
            table.extend(ids.map(|id| (id, Holding { balance: id + amount, version })));
            // The notes make the log grow, so that faults strike folds and compactions too.
            format!(
                "INSERT INTO accounts SELECT id, id + {amount}, {version}, repeat('x', {})
                 FROM generate_series(0, {IDS} - 1) id WHERE {filter}",
                random.random_range(0..3000)
            )
        }
    }
}
