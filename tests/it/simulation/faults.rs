//! What can go wrong with a request.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::setup::CatalogKind::{self, Glue, Hive, OldHive};
use Failure::*;
use Fault::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The request has no effect.
    Before(Failure),
    /// It takes effect, but the client is told otherwise.
    After(Failure),
    /// It takes effect at some time after the client has given up.
    Late(Failure),
    /// A gateway delivers it twice, with others in between, and passes on the second reply.
    Twice,
    /// It succeeds, and a copy of it arrives some time later.
    Echo,
    /// The writer dies: neither this request nor a later one arrives, and nobody hears how its statement ends.
    Killed,
    /// Hive drops the writer's locks just before the request arrives.
    LocksExpire,
}

/// What the client gets in place of the server's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    Unreachable,
    TimedOut,
    HungUp,
    Status(u16),
    /// 503 with `Retry-After`.
    Busy,
    GlueException(&'static str),
}

pub struct WeightedFault {
    pub fault: Fault,
    on_reads: u32,
    on_writes: u32,
    /// The catalogs that can suffer it. Empty for all.
    only_on: &'static [CatalogKind],
}

const fn anywhere(fault: Fault, on_reads: u32, on_writes: u32) -> WeightedFault {
    WeightedFault { fault, on_reads, on_writes, only_on: &[] }
}

/// Each fault, with its weights on reads and on writes.
pub const FAULTS: &[WeightedFault] = &[
    anywhere(Before(Unreachable), 3, 1),
    anywhere(Before(TimedOut), 3, 1),
    anywhere(Before(HungUp), 3, 0),
    anywhere(Before(Status(403)), 0, 1),
    anywhere(Before(Status(409)), 0, 1),
    anywhere(Before(Status(429)), 3, 1),
    anywhere(Before(Status(500)), 3, 1),
    anywhere(Before(Busy), 3, 1),
    anywhere(After(TimedOut), 0, 1),
    anywhere(After(HungUp), 1, 1),
    anywhere(After(Status(400)), 0, 1),
    anywhere(After(Status(409)), 0, 1),
    anywhere(After(Status(412)), 0, 1),
    anywhere(After(Status(429)), 0, 1),
    anywhere(After(Status(502)), 0, 1),
    anywhere(After(Busy), 0, 1),
    anywhere(Late(TimedOut), 0, 1),
    anywhere(Late(Status(504)), 0, 1),
    anywhere(Twice, 0, 3),
    anywhere(Echo, 0, 1),
    anywhere(Killed, 1, 1),
    WeightedFault { fault: Before(GlueException("ThrottlingException")), on_reads: 5, on_writes: 5, only_on: &[Glue] },
    WeightedFault {
        fault: After(GlueException("OperationTimeoutException")),
        on_reads: 5,
        on_writes: 5,
        only_on: &[Glue],
    },
    WeightedFault { fault: LocksExpire, on_reads: 3, on_writes: 3, only_on: &[Hive, OldHive] },
];

/// What may befall a request for a data file or a manifest.
pub const FILE_FAULTS: &[Fault] = &[Before(Status(500)), After(Status(500))];

pub fn choose(catalog: CatalogKind, is_read: bool, random: &mut impl Rng) -> Fault {
    let weight = |row: &WeightedFault| match row.only_on.is_empty() || row.only_on.contains(&catalog) {
        true if is_read => row.on_reads,
        true => row.on_writes,
        false => 0,
    };
    FAULTS.choose_weighted(random, weight).unwrap().fault
}
