//! This is all of the clock that is particular to a processor.
//!
//! A Go program reads the time by calling `clock_gettime` in the vDSO, a small library that the
//! kernel maps into every process. A parent may write to its child's private copy. chipless puts
//! [`stub`] there, and makes the function [`jump`] to it.

pub const ARCHITECTURE: &str = "x86_64";
/// The function that is replaced.
pub const CLOCK_GETTIME: &str = "__vdso_clock_gettime";
/// The function that still gives the real time, which Go does not use.
pub const GETTIMEOFDAY: &str = "__vdso_gettimeofday";
/// The number of `epoll_pwait`, in which one thread of a Go program sleeps until its next timer.
pub const TIMER_SYSCALL: &str = "281";

/// Returns a `clock_gettime(clock, time)` to put at `address`, which gives the same answer for
/// every clock. It adds one nanosecond for each real microsecond to the nanoseconds that are stored
/// in the eight bytes before it.
#[rustfmt::skip]
pub fn stub(address: u64, gettimeofday: u64) -> Vec<u8> {
    let mut code = vec![0x56];                                           // push rsi
    code.extend([0x48, 0x89, 0xf7]);                                     // mov rdi, rsi
    code.extend([0x31, 0xf6]);                                           // xor esi, esi
    add_relative(&mut code, address, &[0xe8], gettimeofday);             // call gettimeofday
    code.extend([0x5e]);                                                 // pop rsi
    code.extend([0x48, 0x69, 0x06]);                                     // imul rax, [rsi], 10^6
    code.extend(1_000_000_u32.to_le_bytes());
    code.extend([0x48, 0x03, 0x46, 0x08]);                               // add rax, [rsi + 8]
    add_relative(&mut code, address, &[0x48, 0x03, 0x05], address - 8);  // add rax, [stored]
    code.extend([0xb9]);                                                 // mov ecx, 10^9
    code.extend(1_000_000_000_u32.to_le_bytes());
    code.extend([0x31, 0xd2]);                                           // xor edx, edx
    code.extend([0x48, 0xf7, 0xf1]);                                     // div rcx
    code.extend([0x48, 0x89, 0x06]);                                     // mov [rsi], rax
    code.extend([0x48, 0x89, 0x56, 0x08]);                               // mov [rsi + 8], rdx
    code.extend([0x31, 0xc0]);                                           // xor eax, eax
    code.extend([0xc3]);                                                 // ret
    code
}

/// Returns the instruction to put at `address`, which jumps to `target`.
pub fn jump(address: u64, target: u64) -> Vec<u8> {
    let mut code = Vec::new();
    add_relative(&mut code, address, &[0xe9], target);
    code
}

/// Adds an instruction that names `target` by its distance from the instruction's end.
fn add_relative(code: &mut Vec<u8>, address: u64, opcode: &[u8], target: u64) {
    code.extend(opcode);
    let end = address + code.len() as u64 + 4;
    code.extend((target.wrapping_sub(end) as i32).to_le_bytes());
}
