process:
  - type: utterance_cmvn
  - {type: time_stretch, max_change: 0.2}
  - {type: freq_stretch, max_change: 0.14}
  - {type: freq_mask, F: 10, n_mask: 2}
  - {type: time_mask, T: 12, n_mask: 6, max_share: 0.05}
