"""The Robustness page: the detectability of attacks, defences, certificates and the audit."""

from heta_ui.forms.controls import render_tabbed_page
from heta_ui.robustness.audit import render_audit_tab
from heta_ui.robustness.certificate import render_certificate_tab
from heta_ui.robustness.defences import render_defences_tab
from heta_ui.robustness.stealth import render_stealth_tab

render_tabbed_page(
    {
        "stealth": ("Stealth", render_stealth_tab),
        "defences": ("Defences", render_defences_tab),
        "certificate": ("Certificate", render_certificate_tab),
        "audit": ("Audit", render_audit_tab),
    }
)
