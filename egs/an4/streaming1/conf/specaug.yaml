# A stream's level cannot be known beforehand, so the model learns to do without it.
process:
  - {type: no_speech, probability: 0.005}
  - {type: pad, probability: 0.15, max_seconds: 0.8}
  - {type: noise, probability: 0.2, min_snr: 12, max_snr: 25}
  - {type: gain, max_change: 0.4}
  - type: floor
  - {type: freq_gain, max_change: 0.4}
  - {type: time_stretch, max_change: 0.2}
  - {type: freq_stretch, max_change: 0.1}
  - type: time_jitter
  - type: freq_jitter
  - type: freq_contrast
  - type: cepstral_smoothing
  - {type: time_mask, T: 12, n_mask: 3, max_share: 0.05}
