//! Which files of one partition are rewritten together.
//!
//! Tags on the files that optimize writes make it incremental: it leaves a partition alone until
//! there is a file that it has not seen.

use std::collections::BTreeMap;

use deltaic_protocol::Add;

use super::input::InputFile;

/// The target size that a file was written for. It may have come out much smaller.
pub(super) const TARGET_TAG: &str = "deltaic.optimize.targetSize";

/// Spark's tags: the set of files that were ordered together, and by which columns.
pub(super) const CUBE_TAG: &str = "ZCUBE_ID";
pub(super) const COLUMNS_TAG: &str = "ZCUBE_ZORDER_BY";
pub(super) const CURVE_TAG: &str = "ZCUBE_ZORDER_CURVE";

/// Spark's name for clustering along a Hilbert curve. Sharing it lets each go on with the other's work.
pub(super) const PROVIDER: &str = "liquid";

/// A cube is a set of files that were ordered together. A smaller one is ordered anew with new files.
const SETTLED_CUBE_BYTES: u64 = 1 << 30;
const MAX_CUBE_BYTES: u64 = 8 << 30;

/// Compacting as you go joins this many files of like size, or more.
const FILES_TO_JOIN: usize = 12;
/// It joins only files below this size.
pub(super) const MAX_JOINED_AS_YOU_GO: u64 = 16 << 20;

/// Sizes are classed in multiples of this, so all files of less than eight times it are alike.
const SMALL_FILE_BYTES: u64 = 32 << 10;

/// Whether compaction has any use for the file.
pub(super) fn is_compactable(file: &Add, target: u64) -> bool {
    file.size < target / 2 || file.deletion_vector.is_some()
}

/// Bins of about `target` bytes, from files that are all compactable.
pub(super) fn compact(files: Vec<InputFile>, target: u64) -> Vec<Vec<InputFile>> {
    let is_new = |file: &InputFile| {
        let written_for = file.tag(TARGET_TAG).and_then(|size| size.parse::<u64>().ok());
        file.deletion_vector().is_some() || written_for.is_none_or(|size| size < target)
    };
    if !files.iter().any(is_new) {
        return Vec::new();
    }
    // A file alone in its bin goes in with a neighbour: left over, it would give the next run work.
    let is_lone = |bin: &[InputFile]| matches!(bin, [file] if file.deletion_vector().is_none());
    let mut bins: Vec<Vec<InputFile>> = Vec::new();
    for bin in pack(files, target) {
        match bins.last_mut() {
            Some(last) if is_lone(last) || is_lone(&bin) => last.extend(bin),
            _ => bins.push(bin),
        }
    }
    bins.retain(|bin| !is_lone(bin));
    bins
}

/// Bins of files whose sizes are within a factor of eight, where there are enough of them.
pub(super) fn compact_like_sizes(files: Vec<InputFile>, target: u64) -> Vec<Vec<InputFile>> {
    let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files {
        let class = (file.size / SMALL_FILE_BYTES).max(1).ilog(8);
        classes.entry(class).or_default().push(file);
    }
    let ripe = classes.into_values().filter(|files| files.len() >= FILES_TO_JOIN);
    ripe.flat_map(|files| pack(files, target)).filter(|bin| bin.len() > 1).collect()
}

/// The cubes to order by `columns`: the files that are not yet, and the small cubes that are.
pub(super) fn reorder(files: Vec<InputFile>, columns: &str) -> Vec<Vec<InputFile>> {
    let mut chosen = Vec::new();
    let mut cubes: BTreeMap<String, Vec<InputFile>> = BTreeMap::new();
    for file in files {
        let in_order = file.tag(COLUMNS_TAG) == Some(columns) && file.deletion_vector().is_none();
        match file.tag(CUBE_TAG) {
            Some(cube) if in_order => cubes.entry(cube.to_owned()).or_default().push(file),
            _ => chosen.push(file),
        }
    }
    if chosen.is_empty() {
        return Vec::new();
    }
    let small = cubes
        .into_values()
        .filter(|cube| cube.iter().map(|file| file.size).sum::<u64>() < SETTLED_CUBE_BYTES);
    chosen.extend(small.flatten());
    pack(chosen, MAX_CUBE_BYTES)
}

/// Fills bins in the order of writing, which keeps ids and times together and so statistics useful.
fn pack(mut files: Vec<InputFile>, capacity: u64) -> Vec<Vec<InputFile>> {
    files.sort_by_key(|file| file.modification_time);
    let mut bins: Vec<Vec<InputFile>> = Vec::new();
    let mut filled = 0u64;
    for file in files {
        filled = filled.saturating_add(file.size);
        match bins.last_mut() {
            Some(bin) if filled <= capacity => bin.push(file),
            _ => {
                filled = file.size;
                bins.push(vec![file]);
            }
        }
    }
    bins.iter_mut().for_each(Vec::shrink_to_fit);
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(sizes: impl IntoIterator<Item = u64>) -> Vec<InputFile> {
        sizes.into_iter().map(|size| Add { size, ..Add::default() }.into()).collect()
    }

    fn sizes(bins: Vec<Vec<InputFile>>) -> Vec<Vec<u64>> {
        bins.iter().map(|bin| bin.iter().map(|file| file.size).collect()).collect()
    }

    #[test]
    fn no_small_file_is_left_over_unless_it_is_the_only_one() {
        assert_eq!(
            sizes(compact(files([40, 40, 30, 30, 30, 20]), 100)),
            [vec![40, 40], vec![30, 30, 30, 20]]
        );
        assert!(compact(files([10]), 100).is_empty());
    }

    #[test]
    fn compacting_as_you_go_rewrites_a_byte_only_a_few_times() {
        let mut live = Vec::new();
        let mut rewritten = 0;
        let mut most_files = 0;
        for _ in 0..500 {
            live.extend([20_000; 17]);
            most_files = most_files.max(live.len());
            let small = live.iter().copied().filter(|size| *size < MAX_JOINED_AS_YOU_GO);
            for bin in sizes(compact_like_sizes(files(small), 256 << 20)) {
                for size in &bin {
                    live.swap_remove(live.iter().position(|live| live == size).unwrap());
                }
                live.push(bin.iter().sum());
                rewritten += bin.iter().sum::<u64>();
            }
        }
        assert!(
            rewritten < 4 * live.iter().sum::<u64>() && most_files < 60,
            "{rewritten} {most_files}"
        );
    }

    #[test]
    fn new_files_are_ordered_with_small_cubes_but_not_large_ones() {
        let mut all = files([SETTLED_CUBE_BYTES, 5, 7]);
        for (file, cube) in all.iter_mut().zip(["large", "small"]) {
            let tags = [(CUBE_TAG, cube), (COLUMNS_TAG, "x")];
            let tags = tags.map(|(name, value)| (name.into(), Some(value.into()))).into();
            *file = Add { tags, ..file.to_add() }.into();
        }
        assert_eq!(sizes(reorder(all.clone(), "x")), [[7, 5]]);
        assert!(reorder(all[..2].to_vec(), "x").is_empty());
        assert_eq!(reorder(all[..2].to_vec(), "y")[0].len(), 2);
    }
}
