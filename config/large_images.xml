<?xml version="1.0" encoding="UTF-8"?>
<!--
  A Fast DDS profile for raw camera images. The default shared-memory segment, 512 KiB, is smaller
  than one 640x480 frame, so best-effort frames are lost. Set this for the camera driver and for
  memory_node, with the path of this file:

    export FASTRTPS_DEFAULT_PROFILES_FILE=large_images.xml   # Humble and Jazzy
    export FASTDDS_DEFAULT_PROFILES_FILE=large_images.xml    # Kilted and later

  Each process that uses it takes 32 MiB of /dev/shm.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <!-- For discovery, and for nodes on other machines. -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>

  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
