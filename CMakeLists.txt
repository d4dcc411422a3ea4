cmake_minimum_required(VERSION 3.21)
project(memory_node)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
set(interface_dependencies builtin_interfaces geometry_msgs nav_msgs sensor_msgs std_msgs)
foreach(dependency ${interface_dependencies})
  find_package(${dependency} REQUIRED)
endforeach()

include(packaging/interfaces.cmake)
file(GLOB interfaces RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
generate_interfaces(${interfaces} DEPENDENCIES ${interface_dependencies})

if(WHEEL_BUILD)
  foreach(name memctl memory_node)
    install(PROGRAMS packaging/forward.sh DESTINATION lib/${PROJECT_NAME} RENAME ${name})
  endforeach()
else()
  # rosidl installs a Python package of our name, so ament_python_install_package cannot be called
  # again. Its __init__.py is empty: made a copy of ours, it is right whichever is installed last.
  configure_file(memory_node/__init__.py rosidl_generator_py/${PROJECT_NAME}/__init__.py COPYONLY)

  # Files go one by one, to leave out what an editable pip install generated in the checkout:
  # --symlink-install does not exclude whole folders.
  ament_get_python_install_dir(python_dir)
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS memory_node/*)
  list(FILTER sources EXCLUDE REGEX "^memory_node/(msg|srv)/|/__pycache__/|[.]so$")
  foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    install(FILES ${source} DESTINATION ${python_dir}/${folder})
  endforeach()

  # The compiled loops, with the options in setup.py. Without them, NumPy does their work.
  find_package(Python3 COMPONENTS Interpreter Development.Module)
  if(Python3_Development.Module_FOUND)
    file(GLOB kernels CONFIGURE_DEPENDS kernels/*.c)
    Python3_add_library(_kernels MODULE WITH_SOABI ${kernels})
    target_compile_options(_kernels PRIVATE
      -O3 -std=gnu11 -fwrapv -ffp-contract=off -fvisibility=hidden)
    target_link_libraries(_kernels PRIVATE m)
    install(TARGETS _kernels DESTINATION ${python_dir}/${PROJECT_NAME})
  endif()

  file(GLOB launch_files CONFIGURE_DEPENDS launch/*.py)
  install(FILES ${launch_files} DESTINATION share/${PROJECT_NAME}/launch)
  install(DIRECTORY config DESTINATION share/${PROJECT_NAME})

  # lib/ is where `ros2 run` looks, and bin/ is on PATH.
  function(install_command name module)
    set(command ${CMAKE_CURRENT_BINARY_DIR}/commands/${name})
    configure_file(packaging/command.in ${command} @ONLY FILE_PERMISSIONS
      OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
    install(PROGRAMS ${command} DESTINATION lib/${PROJECT_NAME})
    install(PROGRAMS ${command} DESTINATION bin)
  endfunction()
  install_command(memctl memory_node.cli.main)
  install_command(memory_node memory_node.ros.main)
endif()

install(FILES packaging/memory_node@.service DESTINATION share/${PROJECT_NAME}/systemd)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
