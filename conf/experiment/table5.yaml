# @package _global_
defaults:
  - override /dataset: hasyv2

experiment:
  title: Ordering against spectral clustering on HASYv2
  source: Thoma 2017, Table 5
  kind: clusters
  note: >-
    The thesis does not list the true groups. These are inferred from the errors that it counts.
  published:
    A: {spectral_errors: 0, ordering_errors: 1}
    B: {spectral_errors: 0, ordering_errors: 0}
    C: {spectral_errors: 4, ordering_errors: 1}
    D: {spectral_errors: 1, ordering_errors: 0}
    E: {spectral_errors: 2, ordering_errors: 4}
    F: {spectral_errors: 1, ordering_errors: 1}
    H: {spectral_errors: 3, ordering_errors: 1}
    K: {spectral_errors: 0, ordering_errors: 0}
    L: {spectral_errors: 1, ordering_errors: 1}
    M: {spectral_errors: 2, ordering_errors: 3}
    'N': {spectral_errors: 2, ordering_errors: 3}
    O: {spectral_errors: 1, ordering_errors: 2}
    P: {spectral_errors: 3, ordering_errors: 2}
    Q: {spectral_errors: 7, ordering_errors: 1}
    R: {spectral_errors: 3, ordering_errors: 1}
    S: {spectral_errors: 0, ordering_errors: 0}
    T: {spectral_errors: 1, ordering_errors: 1}
    U: {spectral_errors: 1, ordering_errors: 2}
    V: {spectral_errors: 0, ordering_errors: 0}
    W: {spectral_errors: 0, ordering_errors: 1}
    X: {spectral_errors: 0, ordering_errors: 0}
    'Y': {spectral_errors: 1, ordering_errors: 0}
    Z: {spectral_errors: 1, ordering_errors: 0}
    total: {spectral_errors: 34, ordering_errors: 25}

clusters:
  joined: 0.4
  groups:
    'A': ['A', '\mathcal{A}', '\mathscr{A}']
    'B': ['B', '\mathcal{B}']
    'C': ['C', 'c', '\subset', '\mathcal{C}', '\mathscr{C}']
    'D': ['D', '\mathcal{D}', '\mathscr{D}']
    'E': ['E', '\mathcal{E}']
    'F': ['F', '\mathcal{F}', '\mathscr{F}']
    'H': ['H', '\mathcal{H}', '\mathscr{H}']
    'K': ['K', '\kappa']
    'L': ['L', '\lfloor', '\mathcal{L}', '\mathscr{L}']
    'M': ['M', '\mathcal{M}', '\mathfrak{M}']
    'N': ['N', '\mathbb{N}', '\mathds{N}', '\mathcal{N}']
    'O': ['O', 'o', '0', '\mathcal{O}', '\circ', '\degree', '\fullmoon']
    'P': ['P', 'p', '\mathcal{P}', '\mathscr{P}', '\wp', '\rho']
    'Q': ['Q', '\mathbb{Q}', '\mathds{Q}']
    'R': ['R', '\mathcal{R}', '\mathbb{R}', '\mathds{R}', '\Re']
    'S': ['S', 's', '\mathcal{S}']
    'T': ['T', '\top', '\mathcal{T}', '\tau']
    'U': ['U', 'u', '\cup', '\mathcal{U}', '\mathfrak{A}']
    'V': ['V', 'v', '\vee']
    'W': ['W', 'w', '\omega']
    'X': ['X', 'x', '\mathcal{X}', '\chi', '\times']
    'Y': ['Y', 'y']
    'Z': ['Z', 'z', '\mathcal{Z}', '\mathbb{Z}', '\mathds{Z}']
