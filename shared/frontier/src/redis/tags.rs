//! The hash tags of a namespace's shards. They are part of the stored format.

use mosey_model::{Layout, Shard};

const SLOTS: u32 = 16_384;

fn slot_of(tag: &str) -> u32 {
    u32::from(crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes())) % SLOTS
}

/// A Cluster gives its masters even ranges of slots, so each shard gets a slot near the middle of an even range.
pub fn hash_tag(namespace: &str, layout: Layout, shard: Shard) -> String {
    if shard == Shard::HOME {
        return namespace.into();
    }
    let width = SLOTS / u32::from(layout.0);
    let middle = (2 * u32::from(shard.0) - 1) * SLOTS / (2 * u32::from(layout.0));
    let mut tags = (0..).map(|salt: u32| format!("{namespace}:{shard}.{}.{salt}", layout.0));
    tags.find(|tag| slot_of(tag).abs_diff(middle) <= width / 16).expect("the salts do not end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_a_clusters_masters_gets_its_share_of_the_shards() {
        // From the Cluster specification.
        assert_eq!(slot_of("123456789"), 0x31c3);
        for (shards, masters) in [(16, 3), (16, 4), (16, 16), (6, 3), (256, 10)] {
            let mut counts = vec![0_u32; masters as usize];
            for shard in Layout(shards).with_domains() {
                counts[(slot_of(&hash_tag("mosey", Layout(shards), shard)) * masters / SLOTS) as usize] += 1;
            }
            assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
        }
    }
}
