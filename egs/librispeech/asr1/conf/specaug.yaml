process:
  - {type: time_warp, max_time_warp: 5}
  - {type: freq_mask, F: 27, n_mask: 2}
  - {type: time_mask, T: 100, n_mask: 5, max_share: 0.05}
