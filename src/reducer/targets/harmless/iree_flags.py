"""The flags of IREE's tools that open no file and start nothing, by their definitions in releases since 2023."""

#: Of iree-compile and iree-opt, with those of MLIR and LLVM that reports use.
COMPILER_SWITCHES = """
    allow-unregistered-dialect emit-bytecode emit-mlir-bytecode enable-misched enable-post-misched fast-isel global-isel
    iree-codegen-add-tuner-attributes iree-codegen-block-dynamic-dimensions-of-contractions
    iree-codegen-check-ir-before-llvm-conversion iree-codegen-emit-pipeline-constraints
    iree-codegen-enable-default-tuning-specs iree-codegen-enable-vector-padding iree-codegen-enable-vector-peeling
    iree-codegen-experimental-verify-pipeline-constraints iree-codegen-gpu-native-math-precision
    iree-codegen-llvm-disable-distribution iree-codegen-llvm-verbose-debug-info
    iree-codegen-llvmcpu-enable-transform-dialect-jit iree-codegen-llvmgpu-early-tile-and-fuse-matmul
    iree-codegen-llvmgpu-enable-outer-reduction-tile-and-fuse
    iree-codegen-llvmgpu-enable-transform-dialect-aligned-matmul
    iree-codegen-llvmgpu-enable-transform-dialect-batch-matmul-strategy
    iree-codegen-llvmgpu-enable-transform-dialect-implicit-gemm-strategy
    iree-codegen-llvmgpu-enable-transform-dialect-jit
    iree-codegen-llvmgpu-enable-transform-dialect-matmul-tensorcore-strategy
    iree-codegen-llvmgpu-enable-transform-dialect-pad-strategy
    iree-codegen-llvmgpu-enable-transform-dialect-small-matmul iree-codegen-llvmgpu-igemm-pad-convolution
    iree-codegen-llvmgpu-test-tile-and-fuse-matmul iree-codegen-llvmgpu-test-tile-and-fuse-vectorize
    iree-codegen-llvmgpu-use-direct-convolution iree-codegen-llvmgpu-use-igemm iree-codegen-llvmgpu-use-mma-sync
    iree-codegen-llvmgpu-use-reduction-vector-distribution iree-codegen-llvmgpu-use-tile-and-fuse-convolution
    iree-codegen-llvmgpu-use-tile-and-fuse-matmul iree-codegen-llvmgpu-use-unaligned-gemm-vector-distribution
    iree-codegen-llvmgpu-use-vector-distribution iree-codegen-llvmgpu-use-wmma iree-codegen-llvmgpu-vectorize-pipeline
    iree-codegen-mmt4d-use-intrinsics iree-codegen-test-c-promotion
    iree-codegen-test-notify-transform-strategy-application iree-config-add-tuner-attributes
    iree-dispatch-creation-block-matmul-producer-fusion iree-dispatch-creation-collapse-reduction-dims
    iree-dispatch-creation-data-tiling iree-dispatch-creation-element-wise-fuse-multi-reduction
    iree-dispatch-creation-enable-aggressive-fusion iree-dispatch-creation-enable-aggressive-reshape-movement
    iree-dispatch-creation-enable-detensoring iree-dispatch-creation-enable-early-trunc-fusion
    iree-dispatch-creation-enable-fuse-horizontal-contractions
    iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops
    iree-dispatch-creation-enable-fuse-padding-into-linalg-producer-ops iree-dispatch-creation-enable-split-reduction
    iree-dispatch-creation-experimental-data-tiling iree-dispatch-creation-experimental-multi-use-encoding-fusion
    iree-dispatch-creation-fuse-multi-use iree-dispatch-creation-propagate-collapse-across-expands
    iree-dispatch-creation-split-reduction-low-parallelism iree-experimental-llvmcpu-arm-force-ssve
    iree-experimental-packed-i1-storage iree-flow-collapse-reduction-dims iree-flow-demote-f32-to-f16
    iree-flow-demote-f64-to-f32 iree-flow-demote-i64-to-i32 iree-flow-dispatch-generate-workload-region
    iree-flow-element-wise-fuse-multi-reduction iree-flow-enable-aggressive-fusion iree-flow-enable-data-tiling
    iree-flow-enable-detensoring iree-flow-enable-fuse-padding-into-linalg-consumer-ops
    iree-flow-enable-fuse-padding-into-linalg-producer-ops iree-flow-enable-gather-fusion iree-flow-enable-pad-handling
    iree-flow-experimental-replicate-globals-per-affinity iree-flow-export-benchmark-funcs iree-flow-fuse-multi-use
    iree-flow-normalize-input-indexing-map iree-flow-promote-bf16-to-f32 iree-flow-promote-f16-to-f32
    iree-flow-trace-dispatch-tensors iree-flow-zero-fill-empty-tensors iree-global-opt-data-tiling
    iree-global-opt-enable-attention-v-transpose iree-global-opt-enable-demote-contraction-inputs-to-bf16
    iree-global-opt-enable-early-materialization iree-global-opt-enable-fuse-horizontal-contractions
    iree-global-opt-enable-fuse-silu-horizontal-matmul iree-global-opt-enable-qdq-to-integer-math
    iree-global-opt-enable-quantized-matmul-reassociation iree-global-opt-enable-sink-transpose-through-pad
    iree-global-opt-enable-sub-byte-quantized-storage iree-global-opt-enable-warn-on-uninitialized-values
    iree-global-opt-experimental-enable-edge-reshape-propagation iree-global-opt-propagate-transposes
    iree-global-opt-propagate-transposes-through-conv iree-global-opt-use-im2col-for-convs
    iree-hal-cuda-enable-legacy-sync iree-hal-external-resources-mappable iree-hal-force-indirect-command-buffers
    iree-hal-indirect-command-buffers iree-hal-link-executables iree-hal-memoization iree-hip-emit-debug-info
    iree-hip-enable-experimental-pad-layout iree-hip-enable-register-spill-warning iree-hip-enable-tensor-ukernels
    iree-hip-legacy-sync iree-hip-llvm-global-isel iree-hip-llvm-slp-vec iree-hip-specialize-dispatches
    iree-hip-use-spirv iree-input-demote-f32-to-f16 iree-input-demote-f64-to-f32 iree-input-demote-i64-to-i32
    iree-input-promote-bf16-to-f32 iree-input-promote-f16-to-f32 iree-llvmcpu-check-linalg-vectorization
    iree-llvmcpu-debug-symbols iree-llvmcpu-disable-arm-sme-tiling iree-llvmcpu-disable-distribution
    iree-llvmcpu-disable-vector-peeling iree-llvmcpu-enable-inner-tiled iree-llvmcpu-enable-microkernels
    iree-llvmcpu-enable-pad-consumer-fusion iree-llvmcpu-enable-scalable-vectorization
    iree-llvmcpu-enable-transform-dialect-jit iree-llvmcpu-enable-vector-contract-custom-kernels
    iree-llvmcpu-experimental-vectorize-to-transfer-gather iree-llvmcpu-fail-on-large-vector
    iree-llvmcpu-fail-on-out-of-bounds-stack-allocation iree-llvmcpu-force-arm-streaming
    iree-llvmcpu-instrument-memory-accesses iree-llvmcpu-link-embedded iree-llvmcpu-link-ukernel-bitcode
    iree-llvmcpu-loop-interleaving iree-llvmcpu-loop-unrolling iree-llvmcpu-loop-vectorization
    iree-llvmcpu-reassociate-fp-reductions iree-llvmcpu-riscv-aggressive-distribution
    iree-llvmcpu-skip-intermediate-roundings iree-llvmcpu-slp-vectorization iree-llvmcpu-tile-dispatch-using-forall
    iree-llvmcpu-use-decompose-softmax-fuse iree-llvmcpu-use-fast-min-max-ops iree-llvmgpu-enable-prefetch
    iree-llvmgpu-enable-shared-memory-reuse iree-llvmgpu-enable-small-float-emulation
    iree-llvmgpu-experimental-data-tiling iree-llvmgpu-test-combine-layout-transformation
    iree-llvmgpu-test-distribute-to-workgroups-using-forall iree-llvmgpu-test-load-to-transpose-load
    iree-llvmgpu-use-direct-load iree-metal-compile-to-metallib iree-native-bindings-support
    iree-opt-aggressively-propagate-transposes iree-opt-const-eval iree-opt-const-expr-hoisting iree-opt-data-tiling
    iree-opt-demote-f32-to-f16 iree-opt-demote-f64-to-f32 iree-opt-demote-i64-to-i32
    iree-opt-experimental-early-data-tiling iree-opt-generalize-matmul iree-opt-numeric-precision-reduction
    iree-opt-outer-dim-concat iree-opt-promote-bf16-to-f32 iree-opt-promote-f16-to-f32 iree-opt-strip-assertions
    iree-rocdl-enable-buffer-instructions iree-rocm-emit-debug-info iree-rocm-enable-register-spill-warning
    iree-rocm-enable-tensor-ukernels iree-rocm-link-bc iree-rocm-llvm-global-isel iree-rocm-llvm-slp-vec
    iree-rocm-specialize-dispatches iree-rocm-use-spirv iree-scheduling-optimize-bindings
    iree-spirv-enable-transform-dialect-jit iree-stream-annotate-input-affinities iree-stream-emulate-memset
    iree-stream-experimental-specialize-encodings iree-stream-experimental-transfer-to-replicate-globals
    iree-stream-experimental-unify-encoding-for-globals iree-stream-external-resources-mappable
    iree-stream-resource-alias-mutable-bindings iree-tflite-bindings-support iree-torch-allow-non-finites
    iree-torch-decompose-complex-ops iree-torch-emit-async-entry-points iree-torch-enable-shape-refinement
    iree-torch-externalize-transients iree-torch-use-strict-symbolic-shapes iree-util-zero-fill-elided-attrs
    iree-vm-bytecode-module-optimize iree-vm-bytecode-module-strip-debug-ops iree-vm-bytecode-module-strip-source-map
    iree-vm-c-module-optimize iree-vm-c-module-strip-debug-ops iree-vm-emit-polyglot-zip iree-vm-target-extension-f32
    iree-vm-target-extension-f64 iree-vm-target-optimize-for-stack-size iree-vm-target-truncate-unsupported-floats
    iree-vmvx-enable-microkernels iree-vmvx-enable-microkernels-decompose-linalg-generic
    iree-vmvx-enable-ukernels-decompose-linalg-generic iree-vmvx-skip-intermediate-roundings
    iree-vulkan-experimental-indirect-bindings iree-webgpu-debug-symbols mlir-disable-diagnostic-notes
    mlir-disable-threading mlir-pass-statistics mlir-pretty-debuginfo mlir-print-assume-verified mlir-print-debuginfo
    mlir-print-local-scope mlir-print-op-generic mlir-print-op-on-diagnostic mlir-print-skip-regions
    mlir-print-stacktrace-on-diagnostic mlir-print-unique-ssa-ids mlir-print-value-users mlir-timing
    mlir-use-nameloc-as-prefix no-implicit-module split-input-file verify verify-diagnostics verify-each
    verify-machineinstrs verify-roundtrip
""".split()

#: Each takes a number, a choice, or names that are no files'.
COMPILER_SETTINGS = """
    aarch64-sve-vector-bits-max aarch64-sve-vector-bits-min compile-from compile-mode compile-to
    emit-mlir-bytecode-version iree-codegen-enable-workgroup-specialization
    iree-codegen-linalg-max-constant-fold-elements iree-codegen-llvm-distribution-size
    iree-codegen-llvm-mmt4d-distribution-tile-sizes iree-codegen-llvm-mmt4d-l1-tile-size
    iree-codegen-llvm-mmt4d-vector-size iree-codegen-llvm-number-of-threads iree-codegen-llvmcpu-vector-pproc-strategy
    iree-codegen-llvmgpu-matmul-c-matrix-threshold iree-codegen-log-swizzle-tile
    iree-codegen-reorder-workgroups-log-swizzle-tile iree-codegen-reorder-workgroups-strategy
    iree-consteval-jit-target-backend iree-consteval-jit-target-device iree-cuda-target iree-cuda-target-features
    iree-dispatch-creation-experimental-set-data-tiling-ops iree-dispatch-creation-opt-level
    iree-dispatch-creation-pad-factor iree-dispatch-creation-propagate-collapse-across-expands
    iree-dispatch-creation-set-encoding-strategy iree-dispatch-creation-split-argmax-threshold
    iree-dispatch-creation-split-argmax-tile-size iree-dispatch-creation-split-matmul-reduction
    iree-dispatch-creation-splitk-by-tiling-size iree-dispatch-creation-test-set-scaled-matmul-encodings
    iree-dispatch-creation-topk-split-reduction iree-execution-model iree-experimental-vscale-value
    iree-flow-break-dispatch iree-flow-inline-constants-max-byte-length iree-flow-split-matmul-reduction
    iree-flow-topk-split-reduction iree-flow-trace-dispatch iree-global-opt-demote-contraction-inputs-operations
    iree-global-opt-demote-contraction-inputs-type iree-global-opt-enable-demote-contraction-inputs-to-bf16
    iree-global-opt-enable-quantized-matmul-reassociation iree-global-opt-experimental-disable-conv-generalization
    iree-global-opt-experimental-rocm-data-tiling iree-global-opt-pad-factor iree-global-opt-set-encoding-strategy
    iree-global-optimization-opt-level iree-gpu-test-target iree-hal-benchmark-dispatch-repeat-count
    iree-hal-cuda-llvm-target-arch iree-hal-cuda-llvm-target-feature iree-hal-default-device
    iree-hal-executable-debug-level iree-hal-instrument-dispatches iree-hal-local-host-device-backends
    iree-hal-local-target-device-backends iree-hal-target-backends iree-hal-target-device iree-hip-denormal-fp-math-f32
    iree-hip-enable-ukernels iree-hip-encoding-layout-resolver iree-hip-index-bits iree-hip-target
    iree-hip-target-features iree-hip-waves-per-eu iree-input-type iree-linalgext-attention-softmax-max
    iree-llvmcpu-distribution-size iree-llvmcpu-enable-llvm-ukernels iree-llvmcpu-enable-ukernels
    iree-llvmcpu-general-matmul-tile-bytes iree-llvmcpu-matmul-tile-bytes
    iree-llvmcpu-matmul-tile-undercount-whole-matrix iree-llvmcpu-max-allowed-number-of-native-vectors
    iree-llvmcpu-mlir-opt-level iree-llvmcpu-narrow-matmul-tile-bytes iree-llvmcpu-native-vector-width-in-bytes
    iree-llvmcpu-number-of-threads iree-llvmcpu-sanitize iree-llvmcpu-stack-allocation-assumed-vscale
    iree-llvmcpu-stack-allocation-limit iree-llvmcpu-target-abi iree-llvmcpu-target-cpu iree-llvmcpu-target-cpu-features
    iree-llvmcpu-target-data-layout iree-llvmcpu-target-float-abi iree-llvmcpu-target-triple
    iree-llvmcpu-target-vector-width-in-bytes iree-llvmcpu-vector-pproc-strategy iree-llvmcpu-vscale-range
    iree-llvmgpu-prefetch-num-stages iree-llvmgpu-set-workgroup-distribution-along iree-llvmgpu-shared-memory-limit
    iree-metal-target-platform iree-native-bindings-support iree-opt-const-expr-max-size-increase-threshold
    iree-opt-export-parameter-minimum-size iree-opt-import-parameter-keys iree-opt-import-parameter-maximum-size
    iree-opt-level iree-parameter-encoder-mode iree-parameter-export-minimum-size iree-parameter-import-keys
    iree-parameter-import-maximum-size iree-plugin iree-rocm-container-type iree-rocm-denormal-fp-math-f32
    iree-rocm-enable-ukernels iree-rocm-encoding-layout-resolver iree-rocm-index-bits iree-rocm-target
    iree-rocm-target-chip iree-rocm-target-features iree-rocm-waves-per-eu iree-scheduling-initialization-mode
    iree-spirv-index-bits iree-stream-affinity-solver-max-iterations iree-stream-partitioning-favor
    iree-stream-resource-index-bits iree-stream-resource-max-allocation-size iree-stream-resource-max-range
    iree-stream-resource-memory-model iree-stream-resource-min-offset-alignment iree-util-zero-fill-elided-attrs
    iree-vm-bytecode-module-output-format iree-vm-c-module-output-format iree-vm-target-index-bits
    iree-vulkan-dispatch-abi iree-vulkan-target iree-vulkan-target-env iree-vulkan-target-features
    iree-vulkan-target-triple mlir-elide-elementsattrs-if-larger mlir-elide-resource-strings-if-larger
    mlir-pass-statistics-display mlir-print-elementsattrs-with-hex-if-larger mlir-timing-display output-format
    riscv-v-fixed-length-vector-lmul-max riscv-v-vector-bits-max riscv-v-vector-bits-min unroll-threshold
""".split()

#: Of iree-run-module.
RUNTIME_SWITCHES = """
    amdgpu_exclusive_execution amdgpu_experimental_pm4_command_buffers amdgpu_force_wait_barrier_defer
    amdgpu_preallocate_pools cuda2_allow_inline_execution cuda2_async_allocations cuda2_default_index_from_mpi
    cuda2_tracing cuda2_use_streams cuda_allow_inline_execution cuda_async_allocations cuda_default_index_from_mpi
    cuda_tracing cuda_use_streams hip_allow_inline_execution hip_async_allocations hip_async_caching hip_tracing
    hip_use_streams metal_command_buffer_retain_resources metal_resource_hazard_tracking metal_serial_command_dispatch
    print_statistics task_abort_on_failure vulkan_buffer_device_addresses vulkan_debug_utils
    vulkan_dedicated_compute_queue vulkan_robust_buffer_access vulkan_sparse_binding vulkan_sparse_residency
    vulkan_tracing vulkan_validation_layers vulkan_vma_allocator
""".split()

#: Each takes a number or a choice.
RUNTIME_SETTINGS = """
    amdgpu_command_buffer_mode amdgpu_default_pool_alignment amdgpu_default_pool_frontier_capacity
    amdgpu_default_pool_range_length amdgpu_device_block_pool_large_capacity amdgpu_device_block_pool_large_size
    amdgpu_device_block_pool_small_capacity amdgpu_device_block_pool_small_size
    amdgpu_host_block_pool_command_buffer_size amdgpu_host_block_pool_large_size amdgpu_host_block_pool_small_size
    amdgpu_pm4_command_buffer_publication_mode amdgpu_queue_placement amdgpu_wait_active_for_ns cuda2_default_index
    cuda_default_index cuda_tracing device device_allocator device_lead_allocator equality_mode expected_bf16_threshold
    expected_f16_threshold expected_f32_threshold expected_f64_threshold expected_rtol hip_default_index hip_tracing
    module_mode output_max_element_count parameter_mode task_topology_cpu_ids task_topology_distribution
    task_topology_favor task_topology_group_count task_topology_max_group_count task_topology_mode task_topology_nodes
    task_topology_performance_level task_worker_local_memory task_worker_spin_us task_worker_stack_size
    vulkan_cached_bda_replay_instances vulkan_cached_bda_replay_publication_bytes vulkan_debug_verbosity
    vulkan_dispatch_abi vulkan_large_heap_block_size vulkan_retained_cached_bda_replay_instances
""".split()

#: Of IREE and of the GPUs' runtimes.
VARIABLES = """
    AMD_DIRECT_DISPATCH AMD_LOG_LEVEL AMD_LOG_MASK AMD_SERIALIZE_COPY AMD_SERIALIZE_KERNEL CUDA_CACHE_DISABLE
    CUDA_DEVICE_MAX_CONNECTIONS CUDA_DEVICE_ORDER CUDA_FORCE_PTX_JIT CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING
    CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL GPU_MAX_HW_QUEUES HIP_FORCE_DEV_KERNARG HIP_LAUNCH_BLOCKING
    HIP_VISIBLE_DEVICES HSA_ENABLE_INTERRUPT HSA_ENABLE_SDMA HSA_FORCE_FINE_GRAIN_PCIE HSA_NO_SCRATCH_RECLAIM
    HSA_OVERRIDE_GFX_VERSION HSA_XNACK IREE_COMPILER_TASK_COUNT ROCR_VISIBLE_DEVICES
""".split()
