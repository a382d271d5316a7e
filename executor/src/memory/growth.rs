//! Whether an epoch holds more when it takes more input.
//!
//! Once an epoch meets all the hot keys, a larger one holds and writes no more, and a smaller one
//! only does the same work for fewer rows. Comparing epochs of different sizes shows that.

/// Two sizes differ if one is this many times the other.
const DIFFERENT: f64 = 1.1;
/// What is held has levelled off if it grows by less than this power of the input.
const LEVEL: f64 = 1.0 / 3.0;

#[derive(Default)]
pub struct Growth {
    /// The input and the memory of the epoch that later ones are compared with.
    basis: Option<(f64, f64)>,
    pub has_levelled_off: bool,
}

impl Growth {
    /// Notes an epoch whose views held `held_bytes` for `input_bytes`.
    pub fn observe(&mut self, input_bytes: usize, held_bytes: usize) {
        let input = (input_bytes.max(1) as f64).ln();
        let memory = ((input_bytes + held_bytes).max(1) as f64).ln();
        let (old_input, old_memory) = *self.basis.get_or_insert((input, memory));
        let (more_input, more_memory) = ((input - old_input).abs(), (memory - old_memory).abs());
        if more_input.max(more_memory) >= DIFFERENT.ln() {
            self.has_levelled_off = more_memory < LEVEL * more_input;
            self.basis = Some((input, memory));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_levels_off_with_the_keys_and_not_when_other_keys_come() {
        let mut growth = Growth::default();
        let epochs = [(1, 40), (2, 80), (2, 81), (3, 82), (3, 80), (2, 82), (2, 120), (3, 180)];
        let verdicts = epochs.map(|(input_mib, held_mib): (usize, usize)| {
            growth.observe(input_mib << 20, held_mib << 20);
            growth.has_levelled_off
        });
        assert_eq!(verdicts, [false, false, false, true, true, true, false, false]);
    }
}
