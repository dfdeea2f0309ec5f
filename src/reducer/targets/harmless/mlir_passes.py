"""The passes of iree-opt and their options that open no file, by their definitions in releases since 2024."""

#: None touches a file unless an option names it, and no such option is listed.
PASSES = """
    affine-data-copy-generate affine-expand-index-ops affine-expand-index-ops-as-affine affine-fold-memref-alias-ops
    affine-loop-coalescing affine-loop-fusion affine-loop-invariant-code-motion affine-loop-normalize affine-loop-tile
    affine-loop-unroll affine-loop-unroll-jam affine-parallelize affine-pipeline-data-transfer affine-raise-from-memref
    affine-scalrep affine-simplify-min-max affine-simplify-structures affine-simplify-with-bounds affine-super-vectorize
    arm-neon-2d-to-intr arm-sme-outer-product-fusion arm-sme-vector-legalization buffer-deallocation-simplification
    buffer-hoisting buffer-loop-hoisting buffer-results-to-out-params bufferization-lower-deallocations canonicalize
    chlo-legalize-to-stablehlo convert-cf-to-spirv convert-complex-to-standard convert-elementwise-to-linalg
    convert-func-to-spirv convert-gpu-to-spirv convert-linalg-to-affine-loops convert-linalg-to-loops
    convert-linalg-to-parallel-loops convert-scf-to-cf convert-torch-conversion-to-mlprogram convert-torch-onnx-to-torch
    convert-torch-to-arith convert-torch-to-linalg convert-torch-to-scf convert-torch-to-tensor
    convert-torch-to-tmtensor cse drop-equivalent-buffer-results eliminate-empty-tensors empty-tensor-to-alloc-tensor
    enable-arm-streaming expand-realloc expand-strided-metadata extract-address-computation-gpu flatten-memref
    fold-memref-alias-ops gpu-async-region gpu-decompose-memrefs gpu-eliminate-barriers gpu-kernel-outlining
    gpu-launch-sink-index-computations gpu-map-parallel-loops inline iree-abi-convert-streamable-ops
    iree-abi-transformation-pipeline iree-abi-wrap-entry-points iree-affine-expand-index-ops
    iree-amdgpu-emulate-narrow-type iree-amdgpu-prepare-chained-matmul iree-auto-input-conversion
    iree-check-vhlostablehlo-mix-usage iree-codegen-absorb-swizzle-hint-to-alloc iree-codegen-add-fast-math-flags
    iree-codegen-affine-expand-index-ops iree-codegen-affinemin-scf-canonicalization iree-codegen-amdgpu-lower-async-dma
    iree-codegen-amdgpu-lower-coalesced-dma-to-gather-lds iree-codegen-block-dynamic-dimensions
    iree-codegen-bubble-up-ordinal-ops iree-codegen-bufferize-copy-only-dispatches
    iree-codegen-bufferize-dispatch-tensor-load-store iree-codegen-canonicalize iree-codegen-canonicalize-scf-for
    iree-codegen-cleanup-buffer-alloc-view iree-codegen-combine-layout-transformation
    iree-codegen-combine-result-layout-transformation iree-codegen-combine-source-layout-transformation
    iree-codegen-concretize-pad-result-shape iree-codegen-config-tracking-canonicalize
    iree-codegen-configuration-preprocessing-pipeline iree-codegen-convert-bf16-to-uint16-buffers
    iree-codegen-convert-constraints-to-smt iree-codegen-convert-hal-descriptor-type-to-gpu-address-space
    iree-codegen-convert-to-destination-passing-style iree-codegen-convert-unsupported-float-to-int-buffers
    iree-codegen-convert-workgroup-forall-to-pcf iree-codegen-convolution-to-igemm iree-codegen-cpu-lower-to-ukernels
    iree-codegen-cpu-materialize-device-encoding iree-codegen-cpu-materialize-host-encoding
    iree-codegen-cpu-prepare-ukernels iree-codegen-cpu-propagate-data-layout iree-codegen-create-dispatch-config
    iree-codegen-decompose-affine-ops iree-codegen-decompose-boundary-pack-unpack-ops
    iree-codegen-decompose-convolution-to-lower-dim-ops iree-codegen-decompose-linalg-generic
    iree-codegen-decompose-memrefs iree-codegen-decompose-pack-unpack-ops iree-codegen-decompose-softmax
    iree-codegen-drop-vector-unit-dims iree-codegen-emulate-narrow-type iree-codegen-erase-dead-alloc-and-stores
    iree-codegen-erase-hal-descriptor-type-from-memref iree-codegen-expand-gpu-ops iree-codegen-expand-strided-metadata
    iree-codegen-extract-address-computation iree-codegen-fission-transfer-ops-in-control-flow
    iree-codegen-flatten-memref-subspan iree-codegen-flatten-swizzle-hint-allocs
    iree-codegen-fold-affinemin-in-distributed-loops iree-codegen-fold-memref-alias-ops
    iree-codegen-fold-memref-copy-into-dps-ops iree-codegen-fold-reshape-into-interface-tensor
    iree-codegen-fold-split-reduction-and-workgroup-mapping-loops iree-codegen-fold-tensor-extract-op
    iree-codegen-forall-to-for iree-codegen-fuse-tensor-pad-with-consumer iree-codegen-generic-vectorization
    iree-codegen-gpu-alloc-private-memory-for-dps-ops iree-codegen-gpu-apply-padding-level
    iree-codegen-gpu-apply-tiling-level iree-codegen-gpu-bubble-resource-casts iree-codegen-gpu-check-resource-usage
    iree-codegen-gpu-combine-layout-transformation iree-codegen-gpu-combine-value-barriers
    iree-codegen-gpu-combine-value-semantic-barriers iree-codegen-gpu-convert-to-coalesced-dma
    iree-codegen-gpu-create-fast-slow-path iree-codegen-gpu-decompose-horizontally-fused-gemms
    iree-codegen-gpu-distribute iree-codegen-gpu-distribute-copy-using-forall iree-codegen-gpu-distribute-forall
    iree-codegen-gpu-distribute-scf-for iree-codegen-gpu-distribute-shared-memory-copy
    iree-codegen-gpu-expand-dimensions iree-codegen-gpu-fuse-and-hoist-parallel-loops
    iree-codegen-gpu-fuse-subgroup-consumers iree-codegen-gpu-generalize-named-ops
    iree-codegen-gpu-greedily-distribute-to-threads iree-codegen-gpu-infer-memory-space
    iree-codegen-gpu-lower-to-global-loads iree-codegen-gpu-lower-to-ukernels
    iree-codegen-gpu-materialize-device-encoding iree-codegen-gpu-materialize-host-encoding
    iree-codegen-gpu-multi-buffering iree-codegen-gpu-pack-partial-reductions iree-codegen-gpu-pack-to-intrinsics
    iree-codegen-gpu-pad-convs iree-codegen-gpu-pad-operands iree-codegen-gpu-pipelining
    iree-codegen-gpu-promote-matmul-operands iree-codegen-gpu-reduce-bank-conflicts
    iree-codegen-gpu-reuse-shared-memory-allocs iree-codegen-gpu-tensor-alloc iree-codegen-gpu-tensor-tile
    iree-codegen-gpu-tensor-tile-to-serial-loops iree-codegen-gpu-tile iree-codegen-gpu-tile-and-convert-conv-to-matmul
    iree-codegen-gpu-tile-reduction iree-codegen-gpu-vector-alloc iree-codegen-gpu-verify-distribution
    iree-codegen-hoist-inner-tiled-acc-reshapes iree-codegen-hoist-statically-bound-allocations
    iree-codegen-hoist-vector-extract-insert-slice iree-codegen-inject-assume-alignment
    iree-codegen-insert-batch-dim-for-batchless-conv iree-codegen-insert-smt-constraints
    iree-codegen-instrument-memory-accesses iree-codegen-iree-bufferize-constants
    iree-codegen-iree-comprehensive-bufferize iree-codegen-linalg-to-spirv-pipeline iree-codegen-link-tuning-specs
    iree-codegen-llvmcpu-bufferization-pipeline iree-codegen-llvmcpu-configuration-pipeline
    iree-codegen-llvmcpu-linking-pipeline iree-codegen-llvmcpu-lowering-pipeline
    iree-codegen-llvmcpu-vector-lowering-pipeline iree-codegen-llvmgpu-bufferization-pipeline
    iree-codegen-llvmgpu-configuration-pipeline iree-codegen-llvmgpu-linking-pipeline
    iree-codegen-llvmgpu-nvvm-lowering-pipeline iree-codegen-llvmgpu-rocdl-lowering-pipeline iree-codegen-lower-affine
    iree-codegen-lower-bitcode-ukernels iree-codegen-lower-executable-using-transform-dialect
    iree-codegen-lower-memref-ukernels iree-codegen-lower-tensor-ukernels iree-codegen-lower-to-rocm-gpu
    iree-codegen-lower-ukernel-ops-to-calls iree-codegen-lowering-config-interpreter
    iree-codegen-materialize-device-encoding iree-codegen-materialize-encoding-into-nop
    iree-codegen-materialize-encoding-into-padding iree-codegen-materialize-host-encoding
    iree-codegen-materialize-tuning-specs iree-codegen-materialize-user-configs iree-codegen-materialize-vector-masking
    iree-codegen-materialize-vector-tile-sizes iree-codegen-math-transform iree-codegen-memrefcopy-to-linalg
    iree-codegen-normalize-loop-bounds iree-codegen-optimize-tensor-insert-extract-slices
    iree-codegen-optimize-vector-transfer iree-codegen-pad-dynamic-alloc iree-codegen-polynomial-approximation
    iree-codegen-propagate-constant-offsets iree-codegen-propagate-dispatch-config
    iree-codegen-propagate-dispatch-size-bounds iree-codegen-propagate-reshapes-by-expansion
    iree-codegen-reconcile-translation-info iree-codegen-reinsert-swizzle-hints iree-codegen-rematerialize-parallel-ops
    iree-codegen-remove-index-hints iree-codegen-remove-single-iteration-loop iree-codegen-reorder-workgroups
    iree-codegen-replace-slow-min-max-ops iree-codegen-resolve-swizzle-hints iree-codegen-resolve-workgroup-count-hints
    iree-codegen-specialize-exports iree-codegen-spirv-configuration-pipeline iree-codegen-split-full-partial-transfer
    iree-codegen-strip-compilation-info iree-codegen-test-executable-preprocessing
    iree-codegen-test-gpu-promotion-analysis iree-codegen-test-materialize-smt-constraint-assignments
    iree-codegen-test-partitionable-loops-interface iree-codegen-test-vector-layout-analysis
    iree-codegen-tile-and-distribute-to-workgroups iree-codegen-tile-and-distribute-to-workgroups-using-forall-op
    iree-codegen-tile-large-tensors iree-codegen-translation-postprocessing-pipeline iree-codegen-type-propagation
    iree-codegen-unroll-annotated-loops iree-codegen-vector-reduction-to-gpu iree-codegen-vector-transfer-lowering
    iree-codegen-vectorize-memref-copy iree-codegen-vectorize-tensor-pad iree-codegen-verify-smt-constraints
    iree-codegen-verify-workgroup-distribution iree-codegen-vmvx-configuration-pipeline
    iree-codegen-vmvx-linking-pipeline iree-codegen-vmvx-lowering-pipeline iree-common-input-transformation-pipeline
    iree-consteval-jit-globals iree-convert-accgemm-to-gemm iree-convert-bf16-arith-to-f32 iree-convert-mesh-to-flow
    iree-convert-shard-to-flow iree-convert-to-llvm iree-convert-to-nvvm iree-convert-to-rocdl iree-convert-to-spirv
    iree-convert-unsupported-float-arith iree-convert-vm-to-emitc iree-dispatch-creation-annotate-data-tiling-hints
    iree-dispatch-creation-assign-data-tiling-encodings iree-dispatch-creation-bitcast-unsupported-element-types
    iree-dispatch-creation-bubble-up-expand-shapes iree-dispatch-creation-bubble-up-extract-slices
    iree-dispatch-creation-clone-producers-into-dispatch-regions iree-dispatch-creation-collapse-contraction-dimensions
    iree-dispatch-creation-collapse-dimensions iree-dispatch-creation-collapse-reduction-dimensions
    iree-dispatch-creation-convert-dispatch-regions-to-workgroups iree-dispatch-creation-convert-encoding-to-flow
    iree-dispatch-creation-convert-tensor-to-flow iree-dispatch-creation-dispatch-with-transform-dialect
    iree-dispatch-creation-elementwise-op-fusion iree-dispatch-creation-fold-reshapes-into-tensor-barriers
    iree-dispatch-creation-fold-unit-extent-dims iree-dispatch-creation-fold-unit-extent-dims-for-func
    iree-dispatch-creation-form-dispatch-regions iree-dispatch-creation-form-scalar-dispatches
    iree-dispatch-creation-form-split-reduction-dispatches
    iree-dispatch-creation-fuse-encoding-ops-into-dispatch-regions-pass
    iree-dispatch-creation-fuse-horizontal-contractions iree-dispatch-creation-fuse-multi-use-elementwise-producer
    iree-dispatch-creation-fusion-preprocessing iree-dispatch-creation-hoist-encoding-ops
    iree-dispatch-creation-hoist-uniform-scalar-compute iree-dispatch-creation-insert-tensor-barriers
    iree-dispatch-creation-materialize-default-workgroup-count-region iree-dispatch-creation-pipeline
    iree-dispatch-creation-preprocessing-pipeline iree-dispatch-creation-propagate-encodings
    iree-dispatch-creation-propagate-encodings-through-generic-ops iree-dispatch-creation-remove-tensor-barriers
    iree-dispatch-creation-set-encoding iree-dispatch-creation-set-split-reduction-sizes
    iree-dispatch-creation-sink-reshapes iree-dispatch-creation-split-reduction-ops
    iree-dispatch-creation-tensor-pad-to-tensor-insert-slice iree-dispatch-creation-transpose-generic-ops
    iree-dispatch-creation-verify-materialized-layout-target iree-dispatch-creation-wrap-encoding-op-in-dispatch-region
    iree-eliminate-empty-tensors iree-flow-annotate-dispatches iree-flow-canonicalize iree-flow-capture-dynamic-dims
    iree-flow-cleanup-tensor-shapes iree-flow-convert-to-flow iree-flow-deduplicate-executables
    iree-flow-export-benchmark-funcs-pass iree-flow-initialize-empty-tensors iree-flow-inject-dispatch-tracing
    iree-flow-inject-tensor-tracing iree-flow-insert-debug-target-at-ordinal iree-flow-insert-debug-target-at-symbol
    iree-flow-outline-constants iree-flow-outline-dispatch-externs iree-flow-outline-dispatch-regions
    iree-flow-replicate-globals-per-affinity iree-flow-transformation-pipeline iree-global-opt-cleanup-numeric-narrowing
    iree-global-opt-convert-1x1-filter-conv2d-to-matmul iree-global-opt-convert-batch-matmul-to-matmul
    iree-global-opt-convert-conv-to-im2col iree-global-opt-convert-conv2d-to-img2col
    iree-global-opt-convert-qdq-to-integer-math iree-global-opt-convert-strided-contraction-to-contraction
    iree-global-opt-data-layout-propagation iree-global-opt-decompose-concat iree-global-opt-demote-contraction-inputs
    iree-global-opt-demote-contraction-inputs-to-bf16 iree-global-opt-detach-elementwise-from-named-ops
    iree-global-opt-early-data-tiling iree-global-opt-erase-unused-linalg-operands iree-global-opt-expand-tensor-shapes
    iree-global-opt-fold-broadcast-into-batch-matmul iree-global-opt-fuse-dequantization-matmul
    iree-global-opt-fuse-silu-horizontal-matmul iree-global-opt-generalize-linalg-named-ops
    iree-global-opt-infer-numeric-narrowing iree-global-opt-loop-invariant-code-motion
    iree-global-opt-materialize-homogeneous-encodings iree-global-opt-optimize-numerics
    iree-global-opt-pack-sub-byte-quantized-constants iree-global-opt-propagate-affine-quantization
    iree-global-opt-propagate-linalg-transpose iree-global-opt-quantized-conv-to-conv
    iree-global-opt-quantized-matmul-to-matmul iree-global-opt-raise-special-ops
    iree-global-opt-remove-zero-extent-tensors iree-global-opt-simplify-pack-unpack
    iree-global-opt-warn-on-uninitialized-values iree-global-optimization-hoist-constant-expressions
    iree-global-optimization-transformation-pipeline iree-gpu-combine-barrier-regions iree-gpu-concretize-mma-shapes
    iree-gpu-convert-forall-to-generic-nest iree-gpu-distribute-inner-tiled-to-lanes iree-gpu-distribute-mma-to-lanes
    iree-gpu-expand-undistributed-inner-tiles iree-gpu-fuse-and-hoist-parallel-loops iree-gpu-lower-ops
    iree-gpu-pack-to-intrinsics iree-gpu-unroll-to-intrinsics iree-gpu-vectorize-ops iree-hal-annotate-target-devices
    iree-hal-assign-legacy-target-devices iree-hal-assign-target-devices iree-hal-capture-executable-sources
    iree-hal-configuration-pipeline iree-hal-configure-executables iree-hal-configure-target-executable-variants
    iree-hal-conversion iree-hal-device-assignment-pipeline iree-hal-elide-redundant-commands iree-hal-fixup-legacy-sync
    iree-hal-hoist-executable-objects iree-hal-initialize-devices iree-hal-inline-conversion
    iree-hal-inline-dynamic-transformation-pipeline iree-hal-inline-executables iree-hal-inline-memoize-regions
    iree-hal-inline-static-transformation-pipeline iree-hal-link-all-executables iree-hal-link-executables
    iree-hal-link-target-executables iree-hal-loader-conversion iree-hal-loader-materialize-executables
    iree-hal-loader-resolve-export-ordinals iree-hal-materialize-dispatch-instrumentation
    iree-hal-materialize-interfaces iree-hal-materialize-resource-caches iree-hal-materialize-target-devices
    iree-hal-memoize-device-queries iree-hal-memoize-device-selection iree-hal-outline-memoize-regions
    iree-hal-prune-executables iree-hal-repeat-dispatches iree-hal-resolve-device-aliases
    iree-hal-resolve-device-promises iree-hal-resolve-export-ordinals iree-hal-resolve-topology-queries
    iree-hal-serialize-all-executables iree-hal-serialize-executables iree-hal-serialize-target-executables
    iree-hal-strip-executable-contents iree-hal-transformation-pipeline iree-hal-translate-all-executables
    iree-hal-translate-executables iree-hal-translate-target-executable-variants iree-hal-verify-devices
    iree-import-ml-program iree-import-public iree-input-conversion-demote-f32-to-f16
    iree-input-conversion-demote-f64-to-f32 iree-input-conversion-demote-i64-to-i32
    iree-input-conversion-promote-bf16-to-f32 iree-input-conversion-promote-f16-to-f32
    iree-linalg-ext-convert-attention-to-online-attention iree-linalg-ext-convert-conv-to-im2col-op
    iree-linalg-ext-convert-conv2d-to-im2col-op iree-linalg-ext-convert-conv2d-to-winograd
    iree-linalg-ext-decompose-aggregated-ops iree-linalg-ext-decompose-attention iree-linalg-ext-decompose-im2col
    iree-linalg-ext-decompose-map-scatter iree-linalg-ext-decompose-map-store iree-linalg-ext-decompose-winograd
    iree-linalg-ext-fold-unit-extent-dims iree-linalg-ext-test-reshape-fusion iree-linalg-ext-to-loops
    iree-linalg-ext-topk-split-reduction iree-linalg-ext-vectorize-ops iree-linalg-pad-contraction-to-block-size
    iree-llvmcpu-2d-scalable-to-1d-scalable iree-llvmcpu-assign-constant-ordinals iree-llvmcpu-assign-import-ordinals
    iree-llvmcpu-assign-workgroup-local-memory iree-llvmcpu-check-ir-before-llvm-conversion
    iree-llvmcpu-decompose-group-mmt4d iree-llvmcpu-emit-vectorization-remarks iree-llvmcpu-expand-f16-op-to-f32
    iree-llvmcpu-link-executables iree-llvmcpu-lower-executable-target iree-llvmcpu-mmt4d-vector-lowering
    iree-llvmcpu-peel iree-llvmcpu-select-lowering-strategy iree-llvmcpu-split-reduction
    iree-llvmcpu-synchronize-symbol-visibility iree-llvmcpu-tile iree-llvmcpu-tile-and-fuse
    iree-llvmcpu-tile-and-fuse-producer-consumer iree-llvmcpu-tile-root-and-fuse-producer-consumer
    iree-llvmcpu-tile-to-vector-size iree-llvmcpu-unfuse-fma-pass iree-llvmcpu-vector-contract-custom-kernels
    iree-llvmcpu-vector-shape-cast-lowering iree-llvmcpu-vector-transfer-lowering iree-llvmcpu-vector-transpose-lowering
    iree-llvmcpu-verify-linalg-transform-legality iree-llvmcpu-verify-vector-size-legality
    iree-llvmcpu-virtual-vector-lowering iree-llvmgpu-1d-vector-canonicalizations iree-llvmgpu-assign-constant-ordinals
    iree-llvmgpu-cast-address-space-function iree-llvmgpu-cast-type-to-fit-mma iree-llvmgpu-configure-tensor-layouts
    iree-llvmgpu-group-global-loads iree-llvmgpu-legalize-nd-vectors iree-llvmgpu-link-executables
    iree-llvmgpu-lower-executable-target iree-llvmgpu-pack-shared-memory-alloc iree-llvmgpu-prefetch-shared-memory
    iree-llvmgpu-promote-matmul-to-fit-mma iree-llvmgpu-select-lowering-strategy iree-llvmgpu-tensor-pad
    iree-llvmgpu-tensorcore-vectorization iree-llvmgpu-tile-and-distribute iree-llvmgpu-vector-distribute
    iree-llvmgpu-vector-flattening iree-llvmgpu-vector-lowering iree-llvmgpu-vector-multi-reduction-lowering
    iree-llvmgpu-vector-to-gpu iree-loop-invariant-code-motion iree-lower-affine iree-op-pipeline-adaptor
    iree-pcf-convert-forall-to-loops iree-pcf-convert-sref-to-memref iree-pcf-fuse-consumers iree-pcf-fuse-pcf-writes
    iree-pcf-fuse-producers iree-pcf-lower-structural-pcf iree-pcf-resolve-tokens
    iree-pcf-test-convert-forall-to-generic-nest iree-pcf-test-convert-forall-to-loops
    iree-pcf-test-fold-forall-into-pcf-loop iree-preprocessing-attr-based-pipeline
    iree-preprocessing-backward-data-conv-pipeline iree-preprocessing-convert-1x1-filter-conv2d-to-matmul
    iree-preprocessing-convert-conv-filter-to-channels-last iree-preprocessing-convert-conv-to-channels-last
    iree-preprocessing-convert-conv2d-to-img2col iree-preprocessing-convert-strided-insert-slice-to-generic
    iree-preprocessing-fold-attention-with-transpose iree-preprocessing-generalize-linalg-matmul-experimental
    iree-preprocessing-make-single-dispatch iree-preprocessing-make-single-dispatch-for-function
    iree-preprocessing-pad-linalg-ops iree-preprocessing-pad-to-intrinsics iree-preprocessing-promote-linalg-outputs
    iree-preprocessing-sink-transpose-through-pad iree-preprocessing-swap-strided-insert-slice-with-contraction
    iree-preprocessing-transpose-convolution-pipeline iree-preprocessing-transpose-matmul-pass
    iree-rocdl-annotate-kernel-for-translation iree-rocdl-buffer-instructions-optimization
    iree-rocdl-configure-buffer-instructions iree-rocdl-load-to-transpose-load iree-rocdl-lower-executable-target
    iree-rocdl-prepare-for-spirv iree-rocdl-select-lowering-strategy iree-rocm-apply-builtin-pdl-patterns
    iree-rocm-apply-builtin-pdl-patterns-driver iree-sanitize-module-names iree-spirv-annotate-winograd-loops
    iree-spirv-breakdown-large-vector iree-spirv-convert-gpu-target iree-spirv-emulate-i64
    iree-spirv-erase-storage-buffer-static-shape iree-spirv-final-vector-lowering iree-spirv-initial-vector-lowering
    iree-spirv-link-executables iree-spirv-lower-executable-target-pass
    iree-spirv-lower-executable-using-transform-dialect iree-spirv-map-memref-storage-class
    iree-spirv-materialize-executable-conditions iree-spirv-select-lowering-strategy-pass iree-spirv-tile-and-distribute
    iree-spirv-tile-and-promote iree-spirv-tile-to-cooperative-ops iree-spirv-trim-executable-target-env
    iree-spirv-vector-to-gpu-subgroup-mma-ops iree-spirv-vectorize-load-store iree-spirv-vectorize-to-cooperative-ops
    iree-stablehlo-canonicalize iree-stablehlo-input-transformation-pipeline iree-stablehlo-legalize-chlo
    iree-stablehlo-legalize-control-flow iree-stablehlo-legalize-custom-calls iree-stablehlo-legalize-shape-computations
    iree-stablehlo-preprocessing-dot-general-to-dot iree-stablehlo-preprocessing-einsum-to-dot-general
    iree-stablehlo-preprocessing-flatten-cfg-tuples iree-stablehlo-preprocessing-flatten-scf-tuples
    iree-stablehlo-preprocessing-gather-to-torch-index-select iree-stablehlo-preprocessing-lower-bounds
    iree-stablehlo-preprocessing-lower-complex iree-stablehlo-preprocessing-unfuse-batch-norm
    iree-stablehlo-to-iree-input iree-stablehlo-to-linalg iree-stablehlo-to-linalg-ext
    iree-stablehlo-to-stablehlo-preprocessing iree-stablehlo-verify-compiler-input-legality
    iree-stream-annotate-affinities iree-stream-annotate-constant-transient-size iree-stream-annotate-dispatch-arguments
    iree-stream-annotate-dispatch-assumptions iree-stream-async-transformation-pipeline
    iree-stream-automatic-reference-counting iree-stream-cleanup-pipeline iree-stream-clone-to-consumers
    iree-stream-cmd-transformation-pipeline iree-stream-conversion iree-stream-elide-async-copies
    iree-stream-elide-async-transfers iree-stream-elide-timepoints iree-stream-emplace-allocations
    iree-stream-emplace-transients iree-stream-encode-device-tensors iree-stream-encode-host-tensors
    iree-stream-fold-uniform-operands iree-stream-fuse-dispatch-bindings iree-stream-layout-slices
    iree-stream-materialize-builtins iree-stream-materialize-copy-on-write iree-stream-materialize-encodings
    iree-stream-materialize-transient-size-queries iree-stream-optimization-pipeline iree-stream-pack-constants
    iree-stream-pack-dispatch-operands iree-stream-place-transfer-executions iree-stream-propagate-timepoints
    iree-stream-refine-usage iree-stream-reuse-allocations iree-stream-schedule-allocation
    iree-stream-schedule-concurrency iree-stream-schedule-execution iree-stream-specialize-dispatches
    iree-stream-specialize-encodings iree-stream-split-parameter-encoder iree-stream-sync-initializers
    iree-stream-tensor-transformation-pipeline iree-stream-transformation-pipeline
    iree-stream-unify-encoding-for-globals iree-stream-verify-affinities iree-stream-verify-async-access-ranges
    iree-stream-verify-input iree-stream-verify-lowering-to-async iree-stream-verify-lowering-to-async-resources
    iree-stream-verify-lowering-to-cmd iree-stream-verify-lowering-to-tensors
    iree-tensor-ext-test-sparse-op-interface-methods iree-test-llvmgpu-legalize-ops iree-test-llvmgpu-query-mma
    iree-tflite-transform-pipeline iree-tflite-wrap-entry-points iree-top-level-scf-to-cfg iree-tosa-convert-i48-to-i64
    iree-tosa-input-transformation-pipeline iree-tosa-strip-signedness iree-tosa-to-linalg-ext
    iree-tosa-verify-compiler-input-legality iree-transform-dialect-drop-schedule iree-transform-dialect-interpreter
    iree-transformation-pipeline iree-util-annotate-op-ordinals iree-util-apply-patterns iree-util-attribute-call-graph
    iree-util-combine-initializers iree-util-drop-compiler-hints iree-util-fixed-point-iterator iree-util-fold-globals
    iree-util-fuse-globals iree-util-hoist-into-globals iree-util-import-resources iree-util-ipo
    iree-util-lift-cfg-to-scf iree-util-optimize-int-arithmetic iree-util-propagate-subranges
    iree-util-simplify-global-accesses iree-util-strip-and-splat-constants iree-util-strip-debug-ops
    iree-util-test-conversion iree-util-test-float-range-analysis iree-util-test-integer-divisibility-analysis
    iree-util-verify-initialization-order iree-util-verify-structured-control-flow iree-vector-ext-fold-unit-extent-dims
    iree-vector-ext-lower-arg-compare-to-vector iree-vector-ext-lower-transfer-gather-scatter-to-vector
    iree-vector-ext-vectorize-ops iree-verify-input-legality iree-vm-annotate-functions iree-vm-conversion
    iree-vm-convert-to-yieldable-calls iree-vm-deduplicate-rodata iree-vm-drop-empty-module-initializers
    iree-vm-drop-excluded-exports iree-vm-drop-optimization-barriers iree-vm-drop-unused-calls
    iree-vm-global-initialization iree-vm-hoist-inlined-rodata iree-vm-materialize-ref-discards
    iree-vm-ordinal-allocation iree-vm-reify-rodata-tables iree-vm-resolve-rodata-loads iree-vm-sink-defining-ops
    iree-vm-transformation-pipeline iree-vmvx-assign-constant-ordinals iree-vmvx-configuration-pipeline
    iree-vmvx-conversion iree-vmvx-link-executables iree-vmvx-lower-executable-target
    iree-vmvx-lower-linalg-microkernels iree-vmvx-materialize-constants iree-vmvx-resolve-buffer-descriptors
    iree-vmvx-select-lowering-strategy iree-vmvx-transformation-pipeline linalg-block-pack-matmul linalg-categorize-ops
    linalg-fold-into-elementwise linalg-fold-unit-extent-dims linalg-fuse-elementwise-ops linalg-generalize-named-ops
    linalg-inline-scalar-operands linalg-morph-ops linalg-specialize-generic-ops loop-invariant-code-motion lower-affine
    memref-elide-reinterpret-cast memref-emulate-wide-int memref-expand normalize-memrefs one-shot-bufferize
    optimize-allocation-liveness outline-shape-computation ownership-based-buffer-deallocation print-op-stats
    promote-buffers-to-stack reconcile-unrealized-casts reify-result-shapes remove-shape-constraints
    resolve-ranked-shaped-type-result-dims resolve-shaped-type-result-dims scf-parallel-loop-fusion
    scf-parallel-loop-tiling shape-to-shape-lowering simplify-depthwise-conv spirv-lower-abi-attrs
    static-memory-planner-analysis strip-debuginfo symbol-dce test-arm-sme-tile-allocation test-iree-vm-live-intervals
    test-iree-vm-register-allocation test-iree-vm-value-liveness torch-adjust-calling-conventions
    torch-backend-to-linalg-on-tensors-backend-pipeline torch-convert-custom-quant-op torch-decompose-complex-ops
    torch-drop-abstract-interp-calculations torch-erase-module-initializer torch-finalizing-backend-type-conversion
    torch-func-backend-type-conversion torch-function-to-torch-backend-pipeline torch-fuse-quantized-ops
    torch-globalize-object-graph torch-inline-global-slots torch-iree-bind-symbolic-shapes
    torch-iree-bitcast-quant-tensor torch-iree-bitcast-tensor torch-iree-func-conversion
    torch-iree-set-strict-symbolic-shapes torch-iree-sync-func-conversion torch-iree-tm-tensor-to-linalg-ext
    torch-iree-torch-quantization-to-linalg-ext torch-iree-torch-unstructured-to-linalg-ext
    torch-lower-to-backend-contract torch-match-quantized-custom-ops torch-maximize-value-semantics
    torch-onnx-to-torch-backend-pipeline torch-prepare-for-globalize-object-graph torch-recompose-complex-ops
    torch-reduce-op-variants torch-refine-public-return torch-reify-dtype-calculations torch-reify-shape-calculations
    torch-restructure-non-constant-axes torch-scalarize-shapes torch-shape-refinement-pipeline
    torch-simplification-pipeline torch-simplify-dtype-calculations torch-simplify-shape-calculations torch-to-iree
    torch-unpack-quant-tensor torch-verify-backend-contract-no-decompositions
    torch-verify-linalg-on-tensors-backend-contract torchdynamo-export-to-torch-backend-pipeline
    torchscript-module-to-torch-backend-pipeline tosa-to-arith tosa-to-linalg tosa-to-tensor
    transform-dialect-check-uses transform-infer-effects transform-interpreter
""".split()

#: Each takes a truth value, a number, a choice, or names that are no files'.
OPTIONS = """
    add-result-attr aggressive aggressive-fusion aggressive-reduce-constant aggressive-reshape-movement
    aggressive-transpose-propagation algorithm allow-non-finites allow-padding allow-pattern-rollback
    allow-return-allocs-from-loops allow-subview-expansion allow-unknown-ops allow-unresolved allow-zero-slices
    analysis-fuzzer-seed analysis-heuristic anchor-on-root-op arena-mode assume-arm-sme backend-legal-ops block-factors
    break-debug-target buffer-alignment buffer-size bufferize-function-boundaries cache-size category-to-generic
    category-to-named cleanup-unroll coalesce-loops columnAlignment complex-range compute-tolerance concretize-inputs
    concretize-result const-eval const-expr-hoisting const-expr-max-size-increase-threshold
    convert-inputs-to-destinations copy-before-write count cpu-options cse-between-iterations cse-constants
    data-layout-str data-tiling data-tiling-op-types debug-bind-trailing-args debug-level debug-payload-root-tag
    decompose decompose-complex-ops decompose-masks default-device defaultDevice demote-only dialect-filter
    disable-atomic-rmw disable-expensive-checks disable-patterns disable-tosa-decompositions distribute-along
    distribute-to-subgroup distribution-method dump-alias-sets dump-statistics-format dump-tile-live-ranges
    early-data-tiling emit-async-entry-points emit-deallocs emit-dispatch-body emit-initializers
    emulate-lt-32-bit-scalar-types emulate-unsupported-float-types enable-aggressive-fusion
    enable-aggressive-propagation enable-aggressive-propagation-through-conv enable-arm-i8mm enable-arm-sme
    enable-attention-v-transpose enable-bubble-up-expand-shapes-across-reduction-ops enable-cleanup
    enable-concat-transposition enable-edge-reshape-propagation enable-ext-trunc-emulation
    enable-fp-reduction-reordering enable-fuse-pad enable-generalize-matmul enable-native-bf16-converts enable-patterns
    enable-primitive-ops enable-reshape-movement-across-reductions enable-scalable-lowerings enable-shape-refinement
    enable-sink-transpose-through-pad enable-specialization enable-tensor-ukernels enable-vector-masking encoding-option
    entry-point epilogue-peeling error-on-pattern-iteration-limit expand-inputs expand-outputs expand-subgroup-reduction
    externalize-transients f32-extension f64-extension fail-on-out-of-bounds fast-mem-capacity fast-mem-space
    filter-dialects filter-layout filter-ops fission-multi-trip flatten fold-cast-into-contract fold-identity-slices
    for-rocdl function-boundary-type-conversion fuse-broadcast-ops fuse-consumers fuse-data-tiled-convolution fuse-mmt4d
    fuse-multi-reduction fuse-multi-use fuse-multi-use-producers fuse-pad-with-consumers fuse-pad-with-producers
    fuse-padding-into-linalg-consumer-ops fuse-truncate-ops fusion-limit generalize-matmul generate-contract
    generate-dma generic-to-category generic-to-named gpu-options hoist-constant-expressions hoist-dynamic-allocs
    hoist-parameter-expressions hoist-static-allocs if-required-by-ops if-scalable-and-supported include-apply-rescale
    include-bf16 include-f8e4m3fn include-f8e4m3fnuz include-f8e5m2 include-f8e5m2fnuz include-f8e8m0fnu
    include-llvm-lowering include-spirv-lowering index-bits index-is-i64 initialization-mode inlining-threshold input
    intra-dispatch invocation-model json keep-assume-int legacy-target-backends legal-ops lhs-transpose-inner-blocks
    lhs-transpose-outer-blocks link-executables local-buf-threshold low-parallelism lower-vector-transpose-to-avx2
    mapping-policy max-alloc-size-in-bytes max-allowed-number-of-native-vectors max-encoding-growth-factor
    max-iterations max-label-len max-nested max-num-rewrites max-rank-of-allocated-memref max-size-increase-threshold
    max-vector-size max-workgroup-parallel-dims maximal maximum-size may-have-parallel-regions min-dma-transfer
    minimum-size mnk-order mnk-padded-multiples mode modify-public-functions must-infer-memory-space named-to-category
    named-to-generic narrow-to-i32 no-analysis-func-filter no-min-max-bounds normalize-for normalize-forall
    normalize-loops num-buffers num-iterations num-sequential-scopes num-stages numeric-precision-reduction
    only-fuse-producer-input-operands operation opt-level optimize-bindings optimize-for-stack-size order-conv-features
    outer-dim-concat output-format output-scope pad-factor pad-handling pad-size pad-target-type padding-bits
    parallel-loop-tile-sizes parallel-reductions parameter-encoder-mode parameter-encoder-output-scope
    parameter-export-minimum-size parameter-import-keys parameter-import-maximum-size pipeline-depth preprocess-only
    preserve-debug-info pretty-debuginfo print-attrs print-conflicts print-control-flow-edges print-data-flow-edges
    print-debuginfo print-local-scope print-op-generic print-result-types private-function-dynamic-ownership promote-c
    promote-single-iter propagate-transposes-through-conv reassociateFpReductions redundant-hoisting region-simplify
    replace-all-convs rhs-transpose-inner-blocks rhs-transpose-outer-blocks rowAlignment schedule-index scope separate
    serialize-executables shape-dtype-refine sink-transpose-through-pad skip-intermediate-roundings
    skip-non-unit-stride-loops skip-one-linalg-use-case skip-operand-promotion skip-root-op skip-thread slow-mem-space
    split-ratios split-reduction split-reduction-low-parallelism split-reduction-target-size split-size split-transfers
    stage strategy streaming-mode strict-symbolic-shapes strip-assertions structural-conversion tag-mem-space target
    target-data-layout target-devices target-registry target-triple targetBackends targetDevices targets
    test-analysis-only test-bubbling-only test-cl-gpu-target test-combine-non-complex-chains test-convergence
    test-fastest-varying test-get-distribution-info test-get-estimated-loop-range test-gpu-encoding-resolver
    test-lower-loop-range test-preprocessing-patterns test-resolve-range test-sinking-only tile-outer-to-one tile-size
    tile-sizes tiling-factor tiling-level top-down trace-debug-target transpose-workgroup truncate-unsupported-floats
    type unknown-type-conversion unroll unroll-factor unroll-full-threshold unroll-jam-factor unroll-num-reps
    unroll-up-to-factor use-32-bit use-64bit-index use-block-dims use-configured-vector-sizes
    use-encoding-for-memory-space use-exp2 use-expensive-math use-fusion use-im2col-for-convs use-only-reshapes
    use-rank-reducing-slices use-reshapes use-spirv use-transfers use-war-for-cooperative-matrix-codegen
    vector-contract-custom-kernels vectorize-copies vectorize-gather-accesses vectorize-map-store vectorize-padding
    vectorize-reductions vectorize-to-transfer-gather virtual-vector-size vscale-max vscale-min warn-on-unconverted
    widen-integers widest-int-supported za-mode zero-fill
""".split()
