# Needs find_package(sgtula) and find_package(Torch) first.
add_executable(libtorch_trainer trainer.cpp)
target_link_libraries(libtorch_trainer PRIVATE sgtula::sgtula ${TORCH_LIBRARIES})
target_compile_features(libtorch_trainer PRIVATE cxx_std_20)
add_test(NAME libtorch_trainer COMMAND libtorch_trainer)
