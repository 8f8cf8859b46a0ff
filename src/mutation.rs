//! Mutation fuzzing with a fixed seed, for the unit tests and the integration tests. `VMAF_ROUNDS` sets the number of cases.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

const BOUNDARY_NUMBERS: [&str; 16] = [
    "0",
    "-0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e-320",
    "1e308",
    "1e999",
    "nan",
    "null",
    "32768",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "340282366920938463463374607431768211455",
];
const SYNTAX_TOKENS: [&str; 16] =
    ["\"", "\\", ":", "=", ".", ",", "\n", " ", "{}", "[]", "<", "&#0;", "_x", "é", "\u{feff}", "\0"];

#[derive(Clone, Debug)]
enum Mutation {
    Truncate,
    Delete {
        length: usize,
    },
    Duplicate {
        length: usize,
    },
    ReplaceByte(u8),
    /// Overwrites a binary field.
    Fill {
        length: usize,
        byte: u8,
    },
    Insert(&'static str),
    ReplaceNextNumber(&'static str),
}

impl Mutation {
    fn strategy() -> impl Strategy<Value = Self> {
        prop_oneof![
            1 => Just(Self::Truncate),
            1 => (1..24usize).prop_map(|length| Self::Delete { length }),
            1 => (1..24usize).prop_map(|length| Self::Duplicate { length }),
            1 => any::<u8>().prop_map(Self::ReplaceByte),
            1 => (1..9usize, select(&[0, 1, 0x7f, 0x80, 0xff])).prop_map(|(length, byte)| Self::Fill { length, byte }),
            1 => select(&SYNTAX_TOKENS).prop_map(Self::Insert),
            5 => select(&BOUNDARY_NUMBERS).prop_map(Self::ReplaceNextNumber),
        ]
    }

    fn apply(&self, bytes: &mut Vec<u8>, offset: usize) {
        let get_range = |length: usize| offset..bytes.len().min(offset + length);
        let (range, replacement) = match *self {
            Self::Truncate => (offset..bytes.len(), Vec::new()),
            Self::Delete { length } => (get_range(length), Vec::new()),
            Self::Duplicate { length } => (get_range(0), bytes[get_range(length)].to_vec()),
            Self::ReplaceByte(byte) => (get_range(1), vec![byte]),
            Self::Fill { length, byte } => (get_range(length), vec![byte; get_range(length).len()]),
            Self::Insert(token) => (get_range(0), token.into()),
            Self::ReplaceNextNumber(number) => {
                let start = offset + bytes[offset..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
                let length = bytes[start..].iter().take_while(|byte| b"0123456789.".contains(byte)).count();
                (start..start + length, number.into())
            }
        };
        bytes.splice(range, replacement);
    }
}

/// Calls `is_accepted` on copies of `seeds` with 1 to 3 mutations at offsets up to `max_offset`. Asserts that it never
/// panics, and that it accepts some and rejects some.
pub fn fuzz_bytes(
    seeds: &[&[u8]],
    max_offset: usize,
    default_case_count: u32,
    is_accepted: impl Fn(&[u8]) -> bool,
) {
    let cases = std::env::var("VMAF_ROUNDS").map_or(default_case_count, |rounds| rounds.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let strategy = (0..seeds.len(), prop::collection::vec((any::<Index>(), Mutation::strategy()), 1..4));
    let accepted_count = Cell::new(0);
    let result = TestRunner::new(config).run(&strategy, |(seed_index, mutations)| {
        let mut bytes = seeds[seed_index].to_vec();
        for (index, mutation) in mutations {
            let offset = index.index(bytes.len().min(max_offset) + 1);
            mutation.apply(&mut bytes, offset);
        }
        accepted_count.set(accepted_count.get() + u32::from(is_accepted(&bytes)));
        Ok(())
    });
    result.unwrap();
    assert!((1..cases).contains(&accepted_count.get()), "{} of {cases} were accepted", accepted_count.get());
}
