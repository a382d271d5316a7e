//! The bytes of what nodes send each other. Both ends are of one version, so none of this is a
//! format that must last.

use std::fmt;

use freshet_types::{Batch, Result, error, varint};
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    bincode::serialize(message).expect("messages are plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // The cause is left out because it may quote a credential.
    bincode::deserialize(bytes)
        .map_err(|_| error!(IoError, "could not understand a message from another node"))
}

/// Bytes that are copied as one, rather than one by one.
#[derive(Clone, Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Bytes, D::Error> {
        input.deserialize_bytes(Bytes::default())
    }
}

impl Visitor<'_> for Bytes {
    type Value = Bytes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Bytes, E> {
        Ok(Bytes(bytes.to_vec()))
    }
}

/// A batch on the wire: each row's weight, length and bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rows {
    count: usize,
    packed: Bytes,
}

impl Rows {
    pub fn pack(rows: &Batch) -> Rows {
        let mut packed = Vec::with_capacity(rows.size_bytes());
        for (row, weight) in rows.iter() {
            varint::put_signed(&mut packed, weight);
            varint::put_bytes(&mut packed, row);
        }
        Rows { count: rows.len(), packed: Bytes(packed) }
    }

    pub fn unpack(&self) -> Batch {
        let mut packed = self.packed.0.as_slice();
        let mut rows = Batch::with_capacity(self.count, packed.len());
        while !packed.is_empty() {
            let weight = varint::take_signed(&mut packed);
            rows.push(varint::take_bytes(&mut packed), weight);
        }
        rows
    }
}

/// Sent as it is stored. Stored records leave fields out, which only a format with names allows.
#[derive(Clone)]
pub struct Json<T>(pub T);

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&serde_json::to_vec(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Json<T>, D::Error> {
        let Bytes(bytes) = Bytes::deserialize(input)?;
        let mut json = serde_json::Deserializer::from_slice(&bytes);
        // The binder has bounded the depth of every plan.
        json.disable_recursion_limit();
        T::deserialize(&mut json).map(Json).map_err(de::Error::custom)
    }
}
