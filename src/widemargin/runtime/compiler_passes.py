"""Numba's compiler pipeline, without the work that it repeats.

Numba copies a function into its callers, and into theirs, and optimises and emits every copy. Here an
internal function stays unoptimised until it is part of one that Python calls. Those are emitted once, and
call each other by name.
"""

import copy
from importlib import import_module
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core import codegen, compiler, compiler_machinery, typed_passes, types, untyped_passes
from numba.core.runtime import rtsys

from widemargin.runtime.collector import collector_paused


class _Symbol(NamedTuple):
    """An emitted function."""

    module: str
    function: str
    arguments: Any
    name: str

    @classmethod
    def of(cls, description: Any) -> "_Symbol":
        return cls(
            description.modname, description.qualname, description.argtypes, description.llvm_func_name
        )

    def load(self) -> bool:
        dispatcher = getattr(import_module(self.module), self.function)
        dispatcher.compile(self.arguments)
        return self == _Symbol.of(dispatcher.overloads[self.arguments].fndesc)


class _Library(codegen.JITCodeLibrary):
    needs: set[_Symbol]  # what this code calls by name
    callers_need: set[_Symbol]

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Internal(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Emitted(_Library):
    def _optimize_final_module(self) -> None:
        """Numba runs a first round of passes only to remove reference counts, and we have none."""
        passes = self._codegen._module_pass_manager()
        manager, *builder = passes if isinstance(passes, tuple) else [passes]
        manager.run(self._final_module, *builder)
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"  # another process may have given this name to another function

    def _verify_declare_only_symbols(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return binding.parse_assembly("")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "widemargin_lowering"

    def run_pass(self, state: Any) -> bool:
        is_internal = state.flags.no_compile = state.flags.no_cpython_wrapper
        kind = _Internal if is_internal else _Emitted
        library = state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        library.enable_object_caching()
        if not is_internal:
            state.func_ir.func_id.unique_id = 0  # part of the name, which must be the same in every process
        super().run_pass(state)
        library.needs = {
            each for linked in library._linking_libraries for each in getattr(linked, "callers_need", ())
        }
        library.callers_need = library.needs if is_internal else {_Symbol.of(state.cr.fndesc)}
        if is_internal:
            state.cr = state.cr._replace(cfunc=[].copy)  # only a key, but Numba wants a new built-in
            state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [library])
        return True


# For closures, `with` blocks and array expressions, which code without allocation never has.
_IDLE = (untyped_passes.WithLifting, untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites)
_SIGNATURES: dict[Any, Any] = {}


def _remembering(context: Any, flags: Any) -> Any:
    """Type inference asks about the same operators again and again, and tries every template each time."""
    context, resolve, settings = copy.copy(context), context.resolve_function_type, flags.get_mangle_string()

    def resolve_once(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or type(function) is not types.Function:
            return resolve(function, arguments, keywords)
        if (key := (function, tuple(arguments), settings)) not in _SIGNATURES:
            _SIGNATURES[key] = resolve(function, arguments, keywords)
        return _SIGNATURES[key]

    context.resolve_function_type = resolve_once
    return context


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _remembering(state.typingctx, state.flags)
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text)
            for step, text in pipeline.passes
            if step not in _IDLE
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        with collector_paused():  # compiling makes millions of objects
            return super().compile_extra(function)


def reduced(result: Any) -> Any:
    """What `rebuilt` needs, in a form that can be pickled."""
    return result.library.needs, result._replace(type_annotation=None)._reduce()


def rebuilt(context: Any, needs: set[_Symbol], parts: Any) -> Any:
    """A function that an earlier process compiled, or None if it can't be linked."""
    rtsys.initialize(context)  # and none of Numba's other set-up, which only compiling needs
    if not all(symbol.load() for symbol in needs):
        return None
    description = parts[1]
    context.codegen()._engine._defined_symbols.update(
        [description.llvm_func_name, description.llvm_cpython_wrapper_name]
    )
    result = compiler.CompileResult._rebuild(context, *parts)
    result.library.callers_need = {_Symbol.of(description)}
    return result
