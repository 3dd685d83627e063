$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of a cytosift project; config/README.md explains them.
type: object
additionalProperties: false
$defs:
  text: {type: string, minLength: 1}
  texts: {type: array, items: {type: string, minLength: 1}, uniqueItems: true}
  bases: {type: integer, minimum: 0, maximum: 200}
properties:
  samples: {$ref: "#/$defs/text"}
  exclude_samples: {$ref: "#/$defs/texts", default: []}
  references: {$ref: "#/$defs/text"}
  atlas: {$ref: "#/$defs/text"}
  include_types: {$ref: "#/$defs/texts", default: []}
  exclude_types: {$ref: "#/$defs/texts", default: []}
  controls: {$ref: "#/$defs/text"}
  manifest: {$ref: "#/$defs/text"}
  genome: {$ref: "#/$defs/text"}
  spike_ins: {$ref: "#/$defs/texts"}
  build: {$ref: "#/$defs/text", default: hg38}
  chains: {type: object, additionalProperties: {$ref: "#/$defs/text"}, default: {}}
  cache: {$ref: "#/$defs/text"}

  protocol: {enum: [bismark, fast], default: bismark}
  scope: {enum: [genome, markers], default: genome}
  index: {$ref: "#/$defs/text"}
  chunk_gb: {type: number, exclusiveMinimum: 0, default: 8}
  kit: {$ref: "#/$defs/text", default: standard}
  kit_overrides:
    type: object
    additionalProperties: false
    default: {}
    properties:
      clip_5p_r1: {$ref: "#/$defs/bases"}
      clip_5p_r2: {$ref: "#/$defs/bases"}
      clip_3p_r1: {$ref: "#/$defs/bases"}
      clip_3p_r2: {$ref: "#/$defs/bases"}
      mask_r1: {$ref: "#/$defs/bases"}
      mask_r2: {$ref: "#/$defs/bases"}
      direction: {enum: [directional, pbat, non_directional]}
      deduplicate: {type: boolean}
      rrbs: {type: boolean}
      max_insert: {type: integer, minimum: 50, maximum: 10000}
      inverted: {type: boolean}
  calling:
    type: object
    additionalProperties: false
    default: {}
    properties:
      min_mapq: {type: integer, minimum: 0, maximum: 60, default: 10}
      min_base_quality: {type: integer, minimum: 1, maximum: 60, default: 5}
      mask_biased_ends: {type: boolean, default: true}
      find_duplicates: {type: boolean, default: true}
      drop_unconverted: {type: boolean, default: true}
  extra:
    type: object
    additionalProperties: false
    default: {}
    properties:
      fastqc: {type: string}
      trim_galore: {type: string}
      bismark: {type: string}
      methyldackel: {type: string}

  markers:
    type: object
    additionalProperties: false
    default: {}
    properties:
      method: {enum: [tim, blocks, bed], default: tim}
      per_type: {type: integer, minimum: 1, maximum: 100000, default: 100}
      window: {type: integer, minimum: 0, maximum: 100000, default: 250}
      min_depth: {type: number, minimum: 0, default: 15}
      max_missing: {type: integer, minimum: 0, default: 0}
      bed: {$ref: "#/$defs/text"}
      exclude: {$ref: "#/$defs/text"}
      sex_chromosomes: {type: boolean}

  methods:
    type: array
    minItems: 1
    uniqueItems: true
    items: {enum: [adaptive, celfie, emeth, nnls, ls, projection, rls, svr, qp, uxm, fragment]}
    default: [adaptive, celfie]
  evidence: {enum: [auto, cpgs], default: auto}
  unknowns:
    description: auto, or a whole number from 0 to 100
    anyOf: [{const: auto}, {type: integer, minimum: 0, maximum: 100}]
    default: auto
  seed: {type: integer, minimum: 0, default: 0}
  celfie:
    type: object
    additionalProperties: false
    default: {}
    properties:
      restarts: {type: integer, minimum: 1, maximum: 1000}
      max_iterations: {type: integer, minimum: 1, maximum: 1000000}
      tolerance: {type: number, minimum: 0}
  emeth:
    type: object
    additionalProperties: false
    default: {}
    properties:
      errors: {enum: [normal, laplace]}
      penalty: {type: number, minimum: 0}
      folds: {type: integer, minimum: 2, maximum: 100}
      weights: {$ref: "#/$defs/text"}
      tumour_levels: {$ref: "#/$defs/text"}
  cell_groups:
    type: object
    additionalProperties: {$ref: "#/$defs/texts", minItems: 1}
    default: {}

  statistics:
    type: object
    additionalProperties: false
    default: {}
    properties:
      group: {$ref: "#/$defs/text"}
      baseline: {$ref: "#/$defs/text"}
      variables: {$ref: "#/$defs/texts"}
      covariates: {$ref: "#/$defs/texts"}
      subject: {$ref: "#/$defs/text"}
      time: {$ref: "#/$defs/text"}
      event: {$ref: "#/$defs/text"}
      concentration: {$ref: "#/$defs/text"}
