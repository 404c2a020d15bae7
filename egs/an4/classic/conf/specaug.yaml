process:
  - {type: time_warp, max_time_warp: 5, inplace: true, mode: PIL}
  - {type: freq_mask, F: 15, n_mask: 2, inplace: true, replace_with_zero: false}
  - {type: time_mask, T: 12, n_mask: 2, inplace: true, replace_with_zero: false}
