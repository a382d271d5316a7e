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
    /// The logarithms of the input and the memory of the epoch that later ones are compared with.
    basis: Option<(f64, f64)>,
    pub is_level: bool,
}

impl Growth {
    /// Notes an epoch whose views held `held_bytes` for `input_bytes`.
    pub fn observe(&mut self, input_bytes: usize, held_bytes: usize) {
        let input = (input_bytes.max(1) as f64).ln();
        let memory = ((input_bytes + held_bytes).max(1) as f64).ln();
        let (old_input, old_memory) = *self.basis.get_or_insert((input, memory));
        let (more_input, more_memory) = ((input - old_input).abs(), (memory - old_memory).abs());
        if more_input.max(more_memory) < DIFFERENT.ln() {
            return;
        }
        self.basis = Some((input, memory));
        // A smaller epoch also holds as much when rows grow costlier, and epochs are being cut to fit.
        self.is_level = more_memory < LEVEL * more_input && (input > old_input || self.is_level);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts<const N: usize>(epochs_mib: [(usize, usize); N]) -> [bool; N] {
        let mut growth = Growth::default();
        epochs_mib.map(|(input, held)| {
            growth.observe(input << 20, held << 20);
            growth.is_level
        })
    }

    #[test]
    fn it_levels_off_with_the_keys_and_not_when_other_keys_come() {
        let epochs = [(1, 40), (2, 80), (2, 81), (3, 82), (3, 80), (2, 82), (2, 120), (3, 180)];
        assert_eq!(verdicts(epochs), [false, false, false, true, true, true, false, false]);
    }

    #[test]
    fn rows_that_grow_costlier_while_epochs_are_cut_are_not_taken_for_hot_keys() {
        let epochs = [(6, 80), (5, 80), (4, 80), (5, 100)];
        assert_eq!(verdicts(epochs), [false, false, false, false]);
    }
}
