"""Where alerts are delivered, beyond `alertmanager`."""

from tailwatch.config.section import Section


class NotifySettings(Section):
    pass
