process:
  - {type: no_speech, probability: 0.005}
  - {type: noise, probability: 0.2, min_snr: 12, max_snr: 25}
  - type: peak_level
  - {type: utterance_cmvn, norm_vars: true}
  - type: shorten_pauses
  - {type: time_stretch, max_change: 0.15}
  - {type: freq_stretch, max_change: 0.12}
  - {type: freq_mask, F: 8, n_mask: 2}
  - {type: time_mask, T: 15, n_mask: 4, max_share: 0.05}
