//! Makes a failing case as short and plain as it will go.

use proptest::strategy::ValueTree;

use super::{
    Case,
    moves::{Move, Timer},
};

pub type Test<'a> = dyn FnMut(&Case) -> bool + 'a;

/// proptest's own pass, over moves, values and the stage. It is too long for a real backend.
pub fn by_values(tree: &mut dyn ValueTree<Value = Case>, fails: &mut Test<'_>) -> Case {
    let mut least = tree.current();
    let mut has_more = tree.simplify();
    while has_more {
        let case = tree.current();
        has_more = match case.file() == least.file() || fails(&case) {
            true => {
                least = case;
                tree.simplify()
            }
            false => tree.complicate(),
        };
    }
    least
}

/// Drops runs of moves, ever shorter ones, until no single move can go.
pub fn by_steps(mut least: Case, fails: &mut Test<'_>) -> Case {
    let mut length = least.moves.len();
    while length > 0 {
        let before = least.moves.len();
        for start in (0..before).step_by(length).rev() {
            let mut case = least.clone();
            case.moves.drain(start..(start + length).min(case.moves.len()));
            if case.file() == least.file() || fails(&case) {
                least = case;
            }
        }
        length = if length == 1 && least.moves.len() < before { 1 } else { length / 2 };
    }
    least
}

/// Several moves often serve only to pass time, which one can do as well.
pub fn by_waiting(least: Case, fails: &mut Test<'_>) -> Case {
    let long = Move::Wait { timer: Timer::Seconds(600), seconds_late: 0 };
    for (start, stand_in) in
        itertools::iproduct!(0..least.moves.len().saturating_sub(1), [Move::Settle, long])
    {
        let mut case = least.clone();
        case.moves.splice(start..start + 2, [stand_in]);
        if case.verbs().len() < least.verbs().len() && fails(&case) {
            return by_waiting(by_steps(case, fails), fails);
        }
    }
    least
}
