process:
  - type: utterance_level
  - {type: freq_gain, max_change: 0.4}
  - {type: time_stretch, max_change: 0.2}
  - {type: freq_stretch, max_change: 0.1}
  - type: time_jitter
  - type: freq_jitter
  - type: freq_contrast
  - type: cepstral_smoothing
  - {type: time_mask, T: 12, n_mask: 3, max_share: 0.05}
