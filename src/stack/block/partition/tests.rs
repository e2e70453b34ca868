//! Crashes at every write, and arbitrary damage.

use fastrand::Rng;

use super::fuzz::{GROWN, Image, NEW_SECTORS, check_growth};

impl Image {
    fn has_valid_checksums(&self, sector: u64) -> bool {
        let mut updated = self.clone();
        updated.update_checksums(sector);
        updated == *self
    }
}

#[test]
fn a_crash_after_any_sector_leaves_a_whole_table_and_the_next_attempt_finishes() {
    for original in [Image::gpt(2), Image::gpt(10)] {
        let writes = original.writes().unwrap();
        let done = original.after(&writes);
        assert!(done.has_valid_checksums(1) && done.has_valid_checksums(NEW_SECTORS - 1));
        assert_eq!(done.table().unwrap().limits().recorded, GROWN);
        assert_eq!(done.field(1, 48), NEW_SECTORS - 34);

        for count in 0..=writes.len() {
            let crashed = original.after(&writes[..count]);
            assert!(
                crashed.has_valid_checksums(1) || crashed.has_valid_checksums(NEW_SECTORS - 1),
                "after {count}"
            );
            assert!(
                crashed.after(&crashed.writes().unwrap()) == done,
                "after {count}"
            );
        }
    }
}

#[test]
fn a_crash_leaves_a_logical_partition_inside_its_extended_one_and_the_next_attempt_finishes() {
    let original = Image::logical();
    let writes = original.writes().unwrap();
    let sectors: Vec<_> = writes.iter().map(|(sector, _)| *sector).collect();
    assert_eq!(sectors, [0, 2, 98]);
    let done = original.after(&writes);
    assert_eq!(done.table().unwrap().limits().recorded, GROWN);
    for count in 0..=writes.len() {
        let crashed = original.after(&writes[..count]);
        assert!(
            crashed.after(&crashed.writes().unwrap()) == done,
            "after {count}"
        );
    }
}

#[test]
fn a_damaged_chain_of_logical_partitions_never_panics_or_leads_to_a_write_inside_the_partition() {
    let mut random = Rng::with_seed(5);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut image = Image::logical();
        let record = random.choice([0, 2, 98]).unwrap() * 512;
        let value = (random.u32(..) >> random.u32(..32)).to_le_bytes();
        image.put(record + 446 + 4 * random.usize(..16), &value);
        accepted += usize::from(check_growth(&image));
    }
    assert!(accepted > 300);
}

#[test]
fn a_damaged_primary_is_not_mistaken_for_a_half_done_attempt() {
    let mut image = Image::gpt(2);
    image.put(2 * 512 + 40, &98_u64.to_le_bytes());
    assert!(image.table().is_err());
}

#[test]
fn a_table_that_disagrees_with_the_kernel_or_has_no_room_is_left_alone() {
    assert!(Image::mbr().writes().is_ok());
    for (why, slots) in [
        ("moved", [(0x83, 50, 50), (0x83, 101, 100)]),
        ("shorter", [(0x83, 50, 50), (0x83, 100, 99)]),
        ("deleted", [(0x83, 50, 50), (0, 0, 0)]),
        ("overlapped", [(0x83, 50, 51), (0x83, 100, 100)]),
        ("extended", [(0x83, 50, 50), (0x05, 100, 100)]),
        ("boxed in", [(0x83, 499, 50), (0x83, 100, 100)]),
        ("larger already", [(0x83, 50, 50), (0x83, 100, 401)]),
    ] {
        assert!(Image::with_slots(&slots).writes().is_err(), "{why}");
    }
}

#[test]
fn arbitrary_damage_never_panics_or_leads_to_a_write_inside_a_partition() {
    let mut random = Rng::with_seed(4);
    let originals = [Image::gpt(2), Image::mbr()];
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut image = originals[random.usize(..2)].clone();
        for _ in 0..random.usize(1..4) {
            let region = random.choice([444..512, 512..604, 1024..1400]).unwrap();
            let value = (random.u64(..) >> random.u32(..64)).to_le_bytes();
            image.put(random.usize(region) / 4 * 4, &value[..random.usize(1..=8)]);
        }
        // Valid checksums, so that the damage gets past them.
        image.update_checksums(1);
        accepted += usize::from(check_growth(&image));
        random.fill(&mut image.0[..2048]);
        assert!(image.table().is_err());
    }
    assert!(accepted > 300);
}
