process:
  - type: utterance_cmvn
  - {type: freq_stretch, max_change: 0.1}
  - {type: freq_mask, F: 8, n_mask: 2}
  - {type: time_mask, T: 8, n_mask: 2}
