"""Tests that no attack or app module is in an import cycle, including deferred imports."""

import grimp


def test_no_attack_or_app_module_is_in_an_import_cycle():
    graph = grimp.build_graph("heta_core", "heta_ui", cache_dir=None)
    modules = graph.find_descendants("heta_core.attacks") | graph.find_descendants("heta_ui")
    assert "heta_core.attacks.injection.heta.loop" in modules
    cyclic_imports = [
        (module, imported_module)
        for module in sorted(modules)
        for imported_module in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(imported_module, module)
    ]
    assert cyclic_imports == []
