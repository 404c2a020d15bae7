process:
  - type: peak_level
  - {type: time_stretch, max_change: 0.15}
  - {type: freq_stretch, max_change: 0.1}
  - type: freq_gain
  - {type: time_mask, T: 12, n_mask: 3, max_share: 0.05}
