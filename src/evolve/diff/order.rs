//! Reordering with the fewest moves.

/// Marks a longest increasing subsequence of `ranks`: the items that can stay where they are.
pub(super) fn stay_in_place(ranks: &[usize]) -> Vec<bool> {
    if ranks.is_sorted() {
        return vec![true; ranks.len()];
    }
    // `ends[k]` is the item that ends the best run of length k + 1 so far.
    let mut ends: Vec<usize> = vec![];
    let mut previous = vec![None; ranks.len()];
    for (item, rank) in ranks.iter().enumerate() {
        let length = ends.partition_point(|end| ranks[*end] < *rank);
        previous[item] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = item,
            None => ends.push(item),
        }
    }
    let mut stays = vec![false; ranks.len()];
    for item in std::iter::successors(ends.last().copied(), |item| previous[*item]) {
        stays[item] = true;
    }
    stays
}
