use super::*;
use crate::resp::SHARE_FROM;

#[test]
fn acts_as_a_key_a_string_and_a_deadline() {
    let mut rng = fastrand::Rng::with_seed(1);
    let text = |rng: &mut fastrand::Rng| {
        let around = [0, 10, 60, SHARE_FROM - 4, u16::MAX as usize - 4][rng.usize(..5)];
        vec![rng.u8(1..); around + rng.usize(..9)]
    };
    let (mut key, mut value, mut deadline) = (Vec::new(), Vec::new(), None);
    let mut entry = Entry::string(&key, &value, deadline);
    entry.set_access(0xab_cdef);
    for _ in 0..5_000 {
        let (clone, value_then) = (entry.clone(), value.clone());
        match rng.u8(..4) {
            0 => {
                (value, deadline) = (text(&mut rng), rng.bool().then(|| rng.i64(..)));
                entry.set_string(&value, deadline);
            }
            1 => {
                let len = text(&mut rng).len() + 1;
                value.resize(len.max(value.len()), 0);
                value[0] = 9;
                entry.string_mut(len).unwrap()[0] = 9;
            }
            2 => {
                deadline = rng.bool().then(|| rng.i64(..));
                entry.set_deadline(deadline);
            }
            _ => {
                key = text(&mut rng);
                entry = entry.renamed(&key);
            }
        }
        assert!(entry.key() == key && *entry.as_string().unwrap() == value);
        assert_eq!((entry.deadline(), entry.access()), (deadline, 0xab_cdef));
        assert_eq!(entry.may_be_due(), deadline.is_some());
        assert!(*clone.as_string().unwrap() == value_then);
    }
}
