"""The names of PyTorch's that libraries mention and that rushlight's own packages do not define.

Modules are given without the leading `torch.`. One that does not exist is made, and so are the packages above it.
"""

# Names that exist so that a library can be imported, and raise when they are used: feature, module, names.
ABSENT = {
    "sharded and elastic training": {
        "distributed": "DeviceMesh FileStore Store TCPStore init_device_mesh",
        "distributed._composable.fsdp": "fully_shard",
        "distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
        "distributed.algorithms.join": "Join Joinable",
        "distributed.device_mesh": "DeviceMesh init_device_mesh",
        "distributed.elastic.multiprocessing.errors": "ChildFailedError",
        "distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy fully_shard",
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
_ARITHMETIC = "abs add addcdiv addcmul div exp lerp log maximum minimum mul neg pow reciprocal sign sqrt sub"
_FOR_EACH = [name + end for name in _ARITHMETIC.split() for end in ("", "_")] + ["copy_", "norm", "zero_"]
_PLACEMENTS = {name: f"compat.private:{name}" for name in ("Partial", "Placement", "Replicate", "Shard")}

# Private and legacy names that work: module, name, and what it is, as `module:name` within rushlight.
ALIASES: dict[str, dict[str, str]] = {
    "": {
        "_assert": "compat.private:require",
        "_check": "compat.private:check",
        "_check_tensor_all": "compat.private:check",
        "_check_tensor_all_with": "compat.private:check_with",
        "_check_with": "compat.private:check_with",
        "_sample_dirichlet": "operators.rejection_draws:sample_dirichlet",
        "_standard_gamma": "operators.rejection_draws:standard_gamma",
        "_softmax_backward_data": "compat.private:softmax_backward",
        "get_autocast_cpu_dtype": "compat.private:get_autocast_cpu_dtype",
        "get_autocast_gpu_dtype": "compat.private:get_autocast_gpu_dtype",
        "is_autocast_cpu_enabled": "compat.private:is_autocast_cpu_enabled",
        "legacy_contiguous_format": ":contiguous_format",
    }
    | {name: f"compat.eager:{name}" for name in _EAGER.split()}
    | {f"_foreach_{name}": f"compat.foreach:{name}" for name in _FOR_EACH},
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
        "_disabled_torch_function_impl": "interception.function_modes:disabled_torch_function",
        "_get_tracing_state": "compat.private:hint",
        "_log_api_usage_once": "compat.private:hint",
    },
    "distributed": {"GradBucket": "nn.parallel._reducer:GradBucket"},
    "distributed.distributed_c10d": {"_get_default_group": "distributed.groups:default_group"}
    | {name: f"distributed:{name}" for name in ("Backend", "ProcessGroup", "ReduceOp", "Work", "is_initialized")},
    "distributed.elastic.multiprocessing.errors": {"record": "compiler:allow_in_graph"},
    "distributed.tensor": _PLACEMENTS,
    "distributed.tensor.placement_types": _PLACEMENTS,
    "_dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": "compat.private:BatchedSubscripts"},
    "_dynamo.eval_frame": {"OptimizedModule": "compiler.modules:OptimizedModule"},
    "_dynamo.utils": {"is_compile_supported": "compat.private:is_compile_supported"},
    "jit": {"_overload_method": "compiler:allow_in_graph", "_script_if_tracing": "compiler:allow_in_graph"},
    "jit.annotations": {"List": "compat.private:BroadcastingList"}
    | {f"BroadcastingList{count}": "compat.private:BroadcastingList" for count in (1, 2, 3)},
    "onnx.symbolic_helper": {"parse_args": "compat.private:keep"},
    "types": {"_device": ":device", "_dtype": ":dtype", "_size": ":Size"},
    "utils.model_zoo": {"load_url": "hub:load_state_dict_from_url", "tqdm": "hub:tqdm"},
    "_ops": {name: f"interception.namespaces:{name}" for name in ("OpOverload", "OpOverloadPacket", "ops")},
    "_C._profiler": {name: f"profiler:{name}" for name in ("ProfilerActivity", "_ExperimentalConfig")},
    "_C._nn": {"_parse_to": "compat.private:parse_to"},
    # A compiler's settings may be assigned, and mean nothing without it.
    "_dynamo.config": {},
    "_inductor.config": {},
    "_dynamo": {
        name: f"compiler:{name}"
        for name in ("allow_in_graph", "assume_constant_result", "disable", "is_compiling", "list_backends", "reset")
    }
    | dict.fromkeys(("graph_break", "mark_dynamic", "mark_static", "mark_static_address"), "compat.private:hint"),
    "fx": {"wrap": "compiler:allow_in_graph"},
    "fx._symbolic_trace": {"is_fx_tracing": "compiler:is_compiling"},
    "onnx": {"is_in_onnx_export": "compiler:is_exporting", "register_custom_op_symbolic": "compat.private:hint"},
}
