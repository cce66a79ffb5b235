//! Makes a failing case as short and simple as it can be while it still fails.

use proptest::strategy::ValueTree;

use super::{
    Case,
    moves::{Move, Timer},
};

pub type StillFails<'a> = dyn FnMut(&Case) -> bool + 'a;

/// Runs proptest's own shrinking over the moves, their values and the fixture. It takes too many
/// runs for a real backend.
pub fn by_values(tree: &mut dyn ValueTree<Value = Case>, fails: &mut StillFails<'_>) -> Case {
    let mut smallest = tree.current();
    let mut has_more = tree.simplify();
    while has_more {
        let case = tree.current();
        if case.file() == smallest.file() || fails(&case) {
            smallest = case;
            has_more = tree.simplify();
        } else {
            has_more = tree.complicate();
        }
    }
    smallest
}

/// Drops runs of moves, ever shorter ones, until no single move can go.
pub fn by_steps(mut smallest: Case, fails: &mut StillFails<'_>) -> Case {
    let mut length = smallest.moves.len();
    while length > 0 {
        let before = smallest.moves.len();
        for start in (0..before).step_by(length).rev() {
            let mut case = smallest.clone();
            case.moves.drain(start..(start + length).min(case.moves.len()));
            if case.file() == smallest.file() || fails(&case) {
                smallest = case;
            }
        }
        length = if length == 1 && smallest.moves.len() < before { 1 } else { length / 2 };
    }
    smallest
}

/// Replaces pairs of moves with one wait, since moves often serve only to pass time.
pub fn by_waiting(smallest: Case, fails: &mut StillFails<'_>) -> Case {
    let long_wait = Move::Wait { timer: Timer::Seconds(600), seconds_late: 0 };
    for (start, replacement) in
        itertools::iproduct!(0..smallest.moves.len().saturating_sub(1), [Move::Settle, long_wait])
    {
        let mut case = smallest.clone();
        case.moves.splice(start..start + 2, [replacement]);
        if case.verbs().len() < smallest.verbs().len() && fails(&case) {
            return by_waiting(by_steps(case, fails), fails);
        }
    }
    smallest
}
