use super::*;

const EPOCH: Option<LeaderEpoch> = Some(LeaderEpoch(3));
const SECOND: Duration = Duration::from_secs(1);

fn held(start: i64, end: i64) -> Held {
    Held { start: Offset(start), end: Offset(end), last_epoch: EPOCH }
}

fn cursor() -> Cursor {
    Cursor::new(false, Instant::now())
}

fn fetched(cursor: &mut Cursor, held: Held, start: i64, end: i64) -> Option<Offset> {
    let primary = Extent { start: Offset(start), high_watermark: Offset(end) };
    cursor.on_agreement();
    cursor.on_fetched(held, primary, Instant::now())
}

fn out_of_range(cursor: &mut Cursor, held: Held, start: i64) -> Option<Range<Offset>> {
    cursor.on_out_of_range(held, cursor.position(held), Offset(start))
}

#[test]
fn a_mirror_asks_for_its_last_batch_again_after_each_break_and_otherwise_from_its_end() {
    let mut cursor = cursor();
    assert_eq!(cursor.position(held(9, 9)), Position { offset: Offset(9), last_epoch: None });
    assert_eq!(cursor.position(held(0, 9)), Position { offset: Offset(8), last_epoch: EPOCH });
    fetched(&mut cursor, held(0, 9), 0, 9);
    assert_eq!(cursor.position(held(0, 9)), Position { offset: Offset(9), last_epoch: EPOCH });
    cursor.on_trouble(&Trouble::NoOwner, Instant::now());
    assert_eq!(cursor.position(held(0, 9)).offset, Offset(8));
}

#[test]
fn a_primary_that_has_deleted_exactly_what_was_copied_has_cost_nothing() {
    let mut cursor = cursor();
    assert_eq!(out_of_range(&mut cursor, held(0, 9), 9), None);
    assert_eq!((cursor.doubt(), cursor.position(held(0, 9)).offset), (None, Offset(9)));
}

#[test]
fn it_follows_the_primarys_start() {
    assert_eq!(fetched(&mut cursor(), held(0, 9), 0, 20), None);
    assert_eq!(fetched(&mut cursor(), held(0, 9), 4, 7), Some(Offset(4)));
}

#[test]
fn its_lag_in_time_is_how_long_ago_the_primary_had_no_more_than_it_has() {
    let start = Instant::now();
    let mut cursor = Cursor::new(false, start);
    let mut lag_at = |second, end, primarys| {
        let primary = Extent { start: Offset(0), high_watermark: Offset(primarys) };
        cursor.on_fetched(held(0, end), primary, start + second * SECOND);
        let lag = cursor.lag(start + second * SECOND, SECOND);
        (lag.records, lag.seconds)
    };
    assert_eq!(lag_at(1, 5, 20), (15, 1.0));
    assert_eq!(lag_at(2, 10, 30), (20, 2.0));
    assert_eq!(lag_at(4, 20, 40), (20, 3.0));
    assert_eq!(lag_at(5, 40, 40), (0, 0.0));
    let silent = cursor.lag(start + 9 * SECOND, SECOND);
    assert_eq!(silent, Lag { records: 0, seconds: 4.0, age_seconds: Some(4.0) });
}

#[test]
fn overtaken_it_goes_on_from_the_start_once_the_batch_that_holds_it_has_come() {
    let mut cursor = cursor();
    assert_eq!(out_of_range(&mut cursor, held(0, 9), 15), Some(Offset(9)..Offset(15)));
    assert_eq!(cursor.position(held(0, 9)), Position { offset: Offset(15), last_epoch: None });
    assert_eq!(fetched(&mut cursor, held(0, 9), 15, 20), None);
    assert_eq!(fetched(&mut cursor, held(0, 20), 15, 20), Some(Offset(15)));
    assert_eq!(cursor.position(held(15, 20)), Position { offset: Offset(20), last_epoch: EPOCH });
}

#[test]
fn overtaken_twice_it_counts_each_offset_once() {
    let mut cursor = cursor();
    out_of_range(&mut cursor, held(0, 9), 15);
    assert_eq!(out_of_range(&mut cursor, held(0, 9), 17), Some(Offset(15)..Offset(17)));
}

#[test]
fn a_new_mirror_of_an_emptied_partition_starts_at_its_end_and_has_missed_nothing() {
    let mut cursor = Cursor::new(true, Instant::now());
    assert_eq!(out_of_range(&mut cursor, held(0, 0), 15), None);
    assert_eq!(fetched(&mut cursor, held(0, 0), 15, 15), Some(Offset(15)));
}

#[test]
fn trouble_passes_and_a_doubt_only_if_it_is_forgiven() {
    let (mut cursor, now) = (cursor(), Instant::now());
    cursor.on_trouble(&Trouble::NoOwner, now + SECOND);
    assert_eq!(cursor.next(held(0, 9), now), None);
    assert!(cursor.next(held(0, 9), now + SECOND).is_some());

    out_of_range(&mut cursor, held(0, 9), 0);
    fetched(&mut cursor, held(0, 9), 0, 20);
    assert_eq!(cursor.next(held(0, 9), now + SECOND), None);
    cursor.forgive(&Trouble::AheadOfPrimary, now);
    assert!(cursor.next(held(0, 9), now).is_some());

    cursor.on_doubt(Doubt::Different);
    cursor.forgive(&Trouble::AheadOfPrimary, now);
    assert_eq!(cursor.next(held(0, 9), now), None);
}

#[test]
fn a_move_is_trouble_only_when_it_lasts() {
    let mut cursor = cursor();
    for _ in 0..MAX_MOVES {
        assert_eq!(cursor.trouble(), None);
        cursor.on_moved(&Trouble::NoOwner, Instant::now());
    }
    assert_eq!(cursor.trouble(), Some(&Trouble::NoOwner));
    fetched(&mut cursor, held(0, 9), 0, 9);
    assert_eq!(cursor.trouble(), None);
}

#[test]
fn a_late_answer_from_a_former_owner_is_ignored() {
    let mut cursor = cursor();
    let asked = cursor.position(held(0, 9));
    assert_eq!(cursor.on_out_of_range(held(12, 20), asked, Offset(12)), None);
    assert_eq!(cursor.doubt(), None);
}
