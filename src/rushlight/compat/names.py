"""The names of PyTorch's that libraries mention and that rushlight's own packages do not define.

Modules are given without the leading `torch.`. One that does not exist is made, and so are the packages above it.
"""

# Names that exist so that a library can be imported, and raise when they are used: feature, module, names.
ABSENT = {
    "sharded and elastic training": {
        "distributed": "DeviceMesh FileStore Store TCPStore init_device_mesh",
        "distributed._composable.fsdp": "FSDPModule fully_shard",
        "distributed._tensor": "DTensor",
        "distributed._tensor.experimental": "implicit_replication",
        "distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
        "distributed.algorithms.join": "Join Joinable",
        "distributed.device_mesh": "DeviceMesh init_device_mesh",
        "distributed.elastic.multiprocessing.errors": "ChildFailedError",
        "distributed.fsdp": "CPUOffload CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy "
        "ShardingStrategy fully_shard",
        "distributed.fsdp.wrap": "transformer_auto_wrap_policy",
        "distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
        "distributed.tensor": "DTensor DeviceMesh distribute_tensor",
        "distributed.tensor._utils": "compute_local_shape_and_global_offset",
        "distributed.tensor.placement_types": "_StridedShard",
    },
    "ready-made communication hooks": {
        "distributed.algorithms.ddp_comm_hooks.default_hooks": (
            "allreduce_hook bf16_compress_hook bf16_compress_wrapper fp16_compress_hook fp16_compress_wrapper"
        ),
        "distributed.algorithms.ddp_comm_hooks.powerSGD_hook": "PowerSGDState batched_powerSGD_hook powerSGD_hook",
    },
    "one process on several GPUs": {"nn.parallel": "gather parallel_apply replicate scatter"},
    "CUDA graphs": {"cuda": "CUDAGraph graph"},
    "streams of any accelerator": {"": "Event Stream"},
    "graph capture": {
        "": "SymBool SymFloat SymInt",
        "_C": "Graph Value",
        "_higher_order_ops.associative_scan": "associative_scan",
        "_subclasses": "FakeTensor FakeTensorMode",
        "_subclasses.fake_tensor": "FakeTensor FakeTensorMode",
        "export": "Dim ExportedProgram export",
        "fx": "Graph GraphModule Interpreter Node Proxy Tracer symbolic_trace",
        "fx.graph_module": "GraphModule _CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
        "fx.node": "Node Target",
        "fx.proxy": "Proxy",
    },
    "TorchScript": {
        "": "PyTorchFileReader ScriptModule",
        "jit": "RecursiveScriptModule ScriptFunction ScriptModule TracedModule freeze load save trace trace_module",
    },
    "ONNX export": {"onnx": "export", "onnx.symbolic_opset11": "select squeeze unsqueeze"},
    "quantisation": {
        "ao.quantization": "DeQuantStub QConfig QuantStub convert fuse_modules fuse_modules_qat prepare prepare_qat",
        "nn.quantized": "FloatFunctional",
    },
    "models from repositories": {"hub": "help list load"},
    "the C++ dispatcher": {"_C": "_ExcludeDispatchKeyGuard", "_custom_ops": "get_ctx"},
    "FlexAttention": {
        "nn.attention.flex_attention": "AuxRequest BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask "
        "flex_attention",
    },
    "DataPipes": {"utils.data.datapipes.iter.combinatorics": "ShufflerIterDataPipe"},
}

_EAGER = "cond sym_float sym_int sym_ite sym_max sym_min sym_not sym_sum while_loop"
_FUNCTIONAL = "Tensor broadcast_shapes broadcast_tensors cdist einsum istft meshgrid norm split stft tensordot unique"
_ARITHMETIC = """abs add addcdiv addcmul clamp_max clamp_min div exp lerp log maximum minimum mul neg pow reciprocal
    rsqrt sigmoid sign sqrt sub tanh"""
_FOR_EACH = [name + end for name in _ARITHMETIC.split() for end in ("", "_")] + ["copy_", "norm", "zero_"]
_PLACEMENTS = {name: f"compat.private:{name}" for name in ("Partial", "Placement", "Replicate", "Shard")}

# Private and legacy names that work: module, name, and what it is, as `module:name` within rushlight.
ALIASES: dict[str, dict[str, str]] = {
    "": {
        "_assert": "compat.private:require",
        "_assert_async": "compat.private:check_async",
        "_check": "compat.private:check",
        "_check_tensor_all": "compat.private:check",
        "_check_tensor_all_with": "compat.private:check_with",
        "_check_with": "compat.private:check_with",
        "_convert_indices_from_coo_to_csr": "compat.private:compress_indices",
        "_convert_indices_from_csr_to_coo": "compat.private:expand_indices",
        "_segment_reduce": ":segment_reduce",
        "_shape_as_tensor": "compat.private:shape_as_tensor",
        "_sample_dirichlet": "operators.rejection_draws:sample_dirichlet",
        "_standard_gamma": "operators.rejection_draws:standard_gamma",
        "_softmax_backward_data": "compat.private:softmax_backward",
        "get_autocast_cpu_dtype": "compat.private:get_autocast_cpu_dtype",
        "get_autocast_gpu_dtype": "compat.private:get_autocast_gpu_dtype",
        "is_autocast_cpu_enabled": "compat.private:is_autocast_cpu_enabled",
        "legacy_contiguous_format": ":contiguous_format",
        "torch": ":",
    }
    | {name: f"compat.eager:{name}" for name in _EAGER.split()}
    | {f"_foreach_{name}": f"compat.foreach:{name}" for name in _FOR_EACH},
    "__config__": {name: f"compat.settings:{name}" for name in ("parallel_info", "show")},
    "_tensor": {"Tensor": ":Tensor"},
    "_tensor_str": {"_add_suffixes": "compat.private:with_notes", "_tensor_str": "compat.private:elements_text"},
    "_utils": {
        "_flatten_dense_tensors": "compat.private:flatten_tensors",
        "_unflatten_dense_tensors": "compat.private:unflatten_tensors",
    },
    "_jit_internal": {"_copy_to_script_wrapper": "compiler:allow_in_graph"},
    "_logging": {"set_logs": "compat.private:hint"},
    "_VF": {name: f":{name}" for kind in ("gru", "lstm", "rnn_relu", "rnn_tanh") for name in (kind, f"{kind}_cell")},
    "functional": {"F": "nn:functional"} | {name: f":{name}" for name in _FUNCTIONAL.split()},
    "storage": {name: f":{name}" for name in ("TypedStorage", "UntypedStorage")},
    "_C": {
        "DisableTorchFunction": "interception.function_modes:DisableTorchFunction",
        "DisableTorchFunctionSubclass": "interception.function_modes:DisableTorchFunctionSubclass",
        "DispatchKey": "compat.private:DispatchKey",
        "DispatchKeySet": "compat.private:dispatch_key_set",
        "_DisableTorchDispatch": "interception.dispatch_modes:DisableTorchDispatch",
        "_LinAlgError": "linalg:LinAlgError",
        "_TensorBase": ":Tensor",
        "_TensorMeta": "compat.private:TensorMeta",
        "_get_default_device": "compat.private:default_device_type",
        "_jit_set_profiling_executor": "compat.private:hint",
        "_jit_set_profiling_mode": "compat.private:hint",
        "_len_torch_dispatch_stack": "compat.private:count_dispatch_modes",
        "_disabled_torch_function_impl": "interception.function_modes:disabled_torch_function",
        "_get_tracing_state": "compat.private:hint",
        "_log_api_usage_once": "compat.private:hint",
    },
    "_C._functorch": {"is_functorch_wrapped_tensor": "compat.private:is_transformed"},
    "distributions.transforms": {"_InverseTransform": "distributions._transform:_InverseTransform"},
    "nn.init": {"_no_grad_trunc_normal_": "nn.init:trunc_normal_"},
    "serialization": {"MAP_LOCATION": "serialization:MapLocation"},
    "utils._foreach_utils": {"_group_tensors_by_device_and_dtype": "compat.private:group_tensors"},
    "utils.data.dataloader": {"_collate_fn_t": "compat.private:CollateFunction"},
    "distributed.constants": {"default_pg_timeout": "distributed:default_pg_timeout"},
    "distributed": {"GradBucket": "nn.parallel._reducer:GradBucket"},
    "distributed.distributed_c10d": {"_get_default_group": "distributed.groups:default_group"}
    | {name: f"distributed:{name}" for name in ("Backend", "ProcessGroup", "ReduceOp", "Work", "is_initialized")},
    "distributed.elastic.multiprocessing.errors": {"record": "compiler:allow_in_graph"},
    "distributed.tensor": _PLACEMENTS,
    "distributed.tensor.placement_types": _PLACEMENTS,
    "_dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": "compat.private:BatchedSubscripts"},
    "_dynamo.eval_frame": {"OptimizedModule": "compiler.modules:OptimizedModule"},
    "_dynamo.utils": {"is_compile_supported": "compat.private:is_compile_supported"},
    "jit": dict.fromkeys(("_overload", "_overload_method", "_script_if_tracing"), "compiler:allow_in_graph"),
    "jit.annotations": {"List": "compat.private:BroadcastingList"}
    | {f"BroadcastingList{count}": "compat.private:BroadcastingList" for count in (1, 2, 3)},
    "onnx.symbolic_helper": {"parse_args": "compat.private:keep"},
    "types": {"_device": ":device", "_dtype": ":dtype", "_size": ":Size"},
    "utils.model_zoo": {"load_url": "hub:load_state_dict_from_url", "tqdm": "hub:tqdm"},
    "_ops": {name: f"interception.namespaces:{name}" for name in ("OpOverload", "OpOverloadPacket", "ops")},
    "_C._profiler": {name: f"profiler:{name}" for name in ("ProfilerActivity", "_ExperimentalConfig")},
    "_C._nn": {"_parse_to": "compat.private:parse_to"},
    # A compiler's settings may be assigned, and mean nothing without it.
    "_dynamo.config": {
        "cache_size_limit": "compat.settings:cache_size_limit",
        "patch": "compat.settings:patch_dynamo",
        "recompile_limit": "compat.settings:cache_size_limit",
        "suppress_errors": "compat.settings:suppress_errors",
    },
    "_inductor": {"cudagraph_mark_step_begin": "compiler:cudagraph_mark_step_begin"},
    "_inductor.config": {
        "cpp": "compat.settings:cpp",
        "patch": "compat.settings:patch_inductor",
        "triton": "compat.settings:triton",
    },
    "compiler.config": {},
    "_dynamo": {
        name: f"compiler:{name}"
        for name in ("allow_in_graph", "assume_constant_result", "disable", "is_compiling", "list_backends", "reset")
    }
    | {"OptimizedModule": "compiler.modules:OptimizedModule"}
    | dict.fromkeys(("graph_break", "mark_dynamic", "mark_static", "mark_static_address"), "compat.private:hint"),
    "fx": {"wrap": "compiler:allow_in_graph"},
    "fx._symbolic_trace": {"is_fx_tracing": "compiler:is_compiling"},
    "onnx": {"is_in_onnx_export": "compiler:is_exporting", "register_custom_op_symbolic": "compat.private:hint"},
}
