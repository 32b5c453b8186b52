"""A Neutron mechanism driver that binds every port and reports it ACTIVE."""

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        # This module can be imported only once Neutron has read its configuration.
        from neutron.services.trunk.drivers import base

        class Trunk(base.DriverBase):
            is_loaded = True

        self.trunk = Trunk("lab", ["other"], ["vlan"], can_trunk_bound_port=True)

    def bind_port(self, context: api.PortContext) -> None:
        context.set_binding(context.segments_to_bind[0][api.ID], "other", {"port_filter": True}, status="ACTIVE")
