option(WHEEL_BUILD "Build only what setup.py packs: the interfaces that rclpy loads" OFF)

# rosidl_generate_interfaces, made quicker and able to build against the ROS wheels.
macro(generate_interfaces)
  if(WHEEL_BUILD)
    list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "^[a-z_]+_cpp:")
  endif()

  rosidl_generate_interfaces(${PROJECT_NAME} ${ARGN})

  # These two spend their time in the same headers for every interface, so each compiles as one
  # file. That is known to work only for the code that the pinned wheels generate.
  if(WHEEL_BUILD)
    set_target_properties(
      ${PROJECT_NAME}__rosidl_typesupport_c ${PROJECT_NAME}__rosidl_typesupport_fastrtps_c
      PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()

  # CMake refuses to export a path inside the source tree, where a .venv puts NumPy's headers.
  set(python_target ${PROJECT_NAME}__rosidl_generator_py)
  if(TARGET ${python_target})
    get_target_property(includes ${python_target} INTERFACE_INCLUDE_DIRECTORIES)
    if(includes)
      list(TRANSFORM includes REPLACE "^(/.*)$" "$<BUILD_INTERFACE:\\1>")
      set_target_properties(${python_target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${includes}")
    endif()
  endif()

  # The ROS wheels export include paths of the machine that built them. This comes last because
  # generating the interfaces imports more targets.
  get_directory_property(imported_targets IMPORTED_TARGETS)
  foreach(target ${imported_targets})
    get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
    if(includes MATCHES "/opt/python/cp")
      list(FILTER includes EXCLUDE REGEX "^/opt/python/cp")
      set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${includes}")
    endif()
  endforeach()
endmacro()
