//! How many keys each database has.

use super::Report;
use crate::commands::Db;

pub fn keyspace(db: &Db, report: &mut Report) {
    for index in 0..db.config().databases as u16 {
        let keys: usize = db.parts(index).map(|part| part.keys.table().len()).sum();
        let deadlines = db.parts(index).map(|part| part.keys.deadlines());
        let (expires, sum) = deadlines.fold((0, 0), |all, part| (all.0 + part.0, all.1 + part.1));
        if keys > 0 {
            let hashes: usize = db
                .parts(index)
                .map(|part| part.keys.with_timed_fields())
                .sum();
            let mean_ttl = (sum / expires.max(1) as i128 - i128::from(db.now())).max(0);
            report.field(
                &format!("db{index}"),
                format_args!("keys={keys},expires={expires},avg_ttl={mean_ttl},subexpiry={hashes}"),
            );
        }
    }
}
