//! Checks one JSON value and finds its end.
//!
//! Whole numbers and strings without escapes are read here, many bytes at a time. All else is left
//! to the general parser, which accepts whatever is accepted here.

use jiter::Jiter;
use wide::u8x16;

const BLOCK_BYTES: usize = 16;
const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Where the value that starts exactly at `start` ends; `None` if no valid one does. Sets
/// `may_have_escapes` if it holds a backslash.
#[inline]
pub(super) fn skip_value(json: &[u8], start: usize, may_have_escapes: &mut bool) -> Option<usize> {
    let end = match json.get(start)? {
        b'"' => {
            let stop = end_of_plain_text(json, start + 1);
            (json.get(stop)? == &b'"').then_some(stop + 1)
        }
        b'1'..=b'9' => {
            let stop = end_of_digits(json, start);
            (stop - start <= 20 && !matches!(json.get(stop)?, b'.' | b'e' | b'E')).then_some(stop)
        }
        b' ' | b'\t' | b'\n' | b'\r' => return None,
        _ => None,
    };
    end.or_else(|| skip_any(json, start, may_have_escapes))
}

#[inline(never)]
fn skip_any(json: &[u8], start: usize, may_have_escapes: &mut bool) -> Option<usize> {
    let mut jiter = Jiter::new(&json[start..]);
    jiter.next_skip().ok()?;
    let end = start + jiter.current_index();
    *may_have_escapes = *may_have_escapes || json[start..end].contains(&b'\\');
    Some(end)
}

/// The position of the first quote, backslash or control character from `at` on, or else the length.
#[inline]
fn end_of_plain_text(json: &[u8], mut at: usize) -> usize {
    let Some(last_start) = json.len().checked_sub(BLOCK_BYTES) else {
        return at
            + json[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count();
    };
    while let Some(block) = json[at.min(last_start)..].first_chunk() {
        // The last block overlaps the one before it.
        let picked = ends_plain_text(block) >> at.saturating_sub(last_start);
        if picked != 0 {
            return at + picked.trailing_zeros() as usize;
        }
        if at >= last_start {
            break;
        }
        at += BLOCK_BYTES;
    }
    json.len()
}

/// A bit for each quote, backslash and control character.
#[inline]
fn ends_plain_text(block: &[u8; BLOCK_BYTES]) -> u32 {
    let bytes = u8x16::from_array(*block);
    let equal = |byte| bytes.simd_eq(u8x16::splat(byte));
    (equal(b'"') | equal(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes)).to_bitmask()
}

/// The position of the first byte from `at` on that is no digit, or else the length.
#[inline]
fn end_of_digits(json: &[u8], mut at: usize) -> usize {
    let first = |picked: u64| picked.trailing_zeros() as usize / 8;
    while let Some(word) = json.get(at..).and_then(<[u8]>::first_chunk) {
        let picked = non_digits(u64::from_le_bytes(*word));
        if picked != 0 {
            return at + first(picked);
        }
        at += 8;
    }
    let rest = match json.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(8 * (at + 8 - json.len()) as u32),
        None => json[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    at + first(non_digits(rest))
}

/// Sets the high bit of the first byte that is no digit, and of none before it.
#[inline]
fn non_digits(word: u64) -> u64 {
    let values = word ^ (ONES * u64::from(b'0'));
    (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_ends_at_the_first_stop_wherever_the_blocks_fall() {
        for length in 0..50 {
            for (start, stop) in (0..=length).flat_map(|at| (at..=length).map(move |to| (at, to))) {
                for byte in [b'"', b'\\', 0, 0x1f] {
                    let mut json = vec![byte; length];
                    let plain = b" a\x7f\x80\xff!#[]".iter().cycle();
                    json[start..stop].iter_mut().zip(plain).for_each(|(to, from)| *to = *from);
                    assert_eq!(end_of_plain_text(&json, start), stop, "{}", json.escape_ascii());
                }
            }
        }
    }
}
