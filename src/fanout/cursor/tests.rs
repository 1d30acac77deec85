use super::*;

const EPOCH: Option<LeaderEpoch> = Some(LeaderEpoch(3));

fn held(start: i64, end: i64) -> Held {
    Held { start: Offset(start), end: Offset(end), last_epoch: EPOCH }
}

fn primary(start: i64, high_watermark: i64) -> Extent {
    Extent { start: Offset(start), high_watermark: Offset(high_watermark) }
}

fn out_of_range(
    cursor: &mut Cursor,
    held: Held,
    start: i64,
) -> Result<Option<Range<Offset>>, Trouble> {
    cursor.on_out_of_range(held, cursor.position(held), Offset(start))
}

#[test]
fn a_mirror_asks_from_its_end_with_its_last_epoch() {
    let cursor = Cursor::new(false);
    assert_eq!(cursor.position(held(0, 9)), Position { offset: Offset(9), last_epoch: EPOCH });
    assert_eq!(cursor.position(held(9, 9)), Position { offset: Offset(9), last_epoch: None });
}

#[test]
fn it_follows_the_primarys_start_and_knows_its_lag() {
    let mut cursor = Cursor::new(false);
    assert_eq!(cursor.on_fetched(held(0, 9), primary(0, 20)), None);
    assert_eq!(cursor.lag(), 11);
    assert_eq!(cursor.on_fetched(held(0, 9), primary(4, 7)), Some(Offset(4)));
    assert_eq!(cursor.lag(), 0);
}

#[test]
fn overtaken_it_goes_on_from_the_start_once_the_batch_that_holds_it_has_come() {
    let mut cursor = Cursor::new(false);
    assert_eq!(out_of_range(&mut cursor, held(0, 9), 15), Ok(Some(Offset(9)..Offset(15))));
    assert_eq!(cursor.position(held(0, 9)), Position { offset: Offset(15), last_epoch: None });
    assert_eq!(cursor.on_fetched(held(0, 9), primary(15, 20)), None);
    assert_eq!(cursor.on_fetched(held(0, 20), primary(15, 20)), Some(Offset(15)));
    assert_eq!(cursor.position(held(15, 20)), Position { offset: Offset(20), last_epoch: EPOCH });
}

#[test]
fn overtaken_twice_it_counts_each_offset_once() {
    let mut cursor = Cursor::new(false);
    out_of_range(&mut cursor, held(0, 9), 15).unwrap();
    assert_eq!(out_of_range(&mut cursor, held(0, 9), 17), Ok(Some(Offset(15)..Offset(17))));
}

#[test]
fn a_new_mirror_of_an_emptied_partition_starts_at_its_end_and_has_missed_nothing() {
    let mut cursor = Cursor::new(true);
    assert_eq!(out_of_range(&mut cursor, held(0, 0), 15), Ok(None));
    assert_eq!(cursor.on_fetched(held(0, 0), primary(15, 15)), Some(Offset(15)));
}

#[test]
fn trouble_passes_but_divergence_does_not() {
    let (now, second) = (Instant::now(), Duration::from_secs(1));
    let mut cursor = Cursor::new(false);
    cursor.on_trouble(&Trouble::NoOwner, now + second);
    assert_eq!(cursor.next(held(0, 9), now), None);
    assert!(cursor.next(held(0, 9), now + second).is_some());

    let truncated = out_of_range(&mut cursor, held(0, 9), 0).unwrap_err();
    cursor.on_trouble(&truncated, now);
    cursor.on_trouble(&Trouble::NoOwner, now);
    assert_eq!(cursor.trouble(), Some(&truncated));
    cursor.on_fetched(held(0, 9), primary(0, 20));
    assert_eq!(cursor.next(held(0, 9), now + second), None);
}

#[test]
fn a_move_is_trouble_only_when_it_lasts() {
    let mut cursor = Cursor::new(false);
    for _ in 0..MAX_MOVES {
        assert_eq!(cursor.trouble(), None);
        cursor.on_moved(&Trouble::NoOwner, Instant::now());
    }
    assert_eq!(cursor.trouble(), Some(&Trouble::NoOwner));
    cursor.on_fetched(held(0, 9), primary(0, 9));
    assert_eq!(cursor.trouble(), None);
}

#[test]
fn a_late_answer_from_a_former_owner_is_ignored() {
    let mut cursor = Cursor::new(false);
    let asked = cursor.position(held(0, 9));
    assert_eq!(cursor.on_out_of_range(held(12, 20), asked, Offset(12)), Ok(None));
}
