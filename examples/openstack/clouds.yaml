# Give this file as --cloud-config, or name it in cloud.conf with use-clouds and clouds-file.
clouds:
  openstack:
    auth:
      auth_url: https://keystone.example.com:5000/v3
      application_credential_id: 6ce1e1b16f7c454ab1145b752c8c258d
      application_credential_secret: replace me
    region_name: RegionOne
    interface: public
    auth_type: v3applicationcredential
