//! The annotation by which a pod says how busy its fake GPUs are.

use super::Annotations;

const ANNOTATION: &str = "chipless.test/gpu-utilization";

/// Returns a percentage, which is 0 without the annotation.
pub fn gpu_utilization(annotations: &Annotations) -> Result<u8, String> {
    let Some(text) = annotations.get(ANNOTATION) else { return Ok(0) };
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent
        .filter(|percent| *percent <= 100)
        .ok_or_else(|| format!("{ANNOTATION} takes a whole percentage, from 0 to 100"))
}

#[test]
fn a_percentage_is_read_with_or_without_its_sign() {
    let read = |text: &str| gpu_utilization(&[(ANNOTATION.into(), text.into())].into()).ok();
    assert_eq!(["75", "75%", " 75 % "].map(read), [Some(75); 3]);
    assert_eq!(["0.75", "101", "-1", "", "high"].map(read), [None; 5]);
}
