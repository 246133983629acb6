"""Tensors that are not plain, and those that are refused."""

import pytest
import torch
from sgtula.torch import SGTheoPouLA
from support import Reference, assert_near, assert_same, copies, give_gradients, parameter, run
from torch import nn

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 3).contiguous().transpose(0, 3),
    "odd_offset": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x),
    "gaps": lambda x: torch.stack([x, x], -1)[..., 0],
}


@pytest.mark.parametrize("gradient_layout", ["contiguous", "channels_last", "gaps"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_weights_and_gradient(device, layout, gradient_layout):
    weights = LAYOUTS[layout](torch.randn(4, 3, 5, 7, device=device)).requires_grad_()
    reference, optimizer = Reference(weights), SGTheoPouLA([weights])
    place = weights.data_ptr(), weights.stride()
    for _ in range(2):
        weights.grad = LAYOUTS[gradient_layout](torch.randn(4, 3, 5, 7, device=device))
        optimizer.step()
        reference.step(weights.grad)
    reference.check(weights)
    assert (weights.data_ptr(), weights.stride()) == place


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "transposed", "odd_offset"])
def test_dense_tensors_are_not_copied(layout):
    weights = LAYOUTS[layout](torch.randn(4, 3, 5, 7)).requires_grad_()
    weights.square().sum().backward()
    optimizer = SGTheoPouLA([weights])
    optimizer.step()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        optimizer.step()
    assert [event.name for event in profile.events()] == ["Optimizer.step#SGTheoPouLA.step"]


def test_neighbours_in_a_buffer_are_left_alone(device):
    buffer = torch.ones(6, 6, device=device)
    run(SGTheoPouLA([buffer[:, 0].requires_grad_(), buffer[:, 2].requires_grad_()]), [0])
    assert (buffer == 1).all(0).tolist() == [False, True, False, True, True, True]


def test_empty_tensors_and_scalars(device):
    weights = [parameter(*shape, device=device) for shape in [(0,), (), (5,), (3, 0)]]
    references = [Reference(one) for one in weights]
    run(SGTheoPouLA([{"params": weights}, {"params": []}]), [0])
    for one, reference in zip(weights, references, strict=True):
        reference.step(one.grad)
        reference.check(one)


@pytest.mark.parametrize(
    "gradient_of",
    [
        lambda x: x.new_tensor(0.3).expand(x.shape),
        lambda x: x.detach(),
        lambda x: torch.complex(x, x).detach().conj().imag,
    ],
    ids=["expanded", "the_weights", "negated"],
)
@pytest.mark.parametrize("size", [1, 6])
def test_unusual_gradients(device, gradient_of, size):
    weights = parameter(size, device=device)
    reference, weights.grad = Reference(weights), gradient_of(weights)
    reference.step(weights.grad)
    SGTheoPouLA([weights]).step()
    reference.check(weights)


def test_misaligned_memory():
    weights = torch.frombuffer(bytearray(41), dtype=torch.float32, offset=1).requires_grad_()
    reference = Reference(weights)
    run(SGTheoPouLA([weights]), [0])
    reference.step(weights.grad)
    reference.check(weights)


def test_a_parameter_listed_twice_takes_one_step(device):
    weights = parameter(7, device=device)
    reference = Reference(weights)
    with pytest.warns(UserWarning, match="duplicate"):
        run(SGTheoPouLA([weights, weights]), [0])
    reference.step(weights.grad)
    reference.check(weights)


def test_tied_weights_step_once_on_the_sum_of_their_gradients(device):
    first, second = parameter(7, device=device), parameter(7, device=device)
    second.data = first.data
    reference, optimizer = Reference(first), SGTheoPouLA([first, second])
    a, b = torch.randn(2, 7, device=device)
    for first.grad, second.grad, whole in [(None, b, b), (a, b, a + b), (a, a, a), (a, None, a)]:
        version = second._version
        optimizer.step()
        reference.step(whole)
        reference.check(first)
        assert second._version > version


@pytest.mark.parametrize("momentum_format", ["full", "8bit"])
def test_the_state_follows_a_model_that_is_converted(device, momentum_format):
    converted = nn.Conv2d(8, 8, 3, bias=False)
    [plain] = copies([converted.weight], device)
    optimizers = [
        SGTheoPouLA([w], momentum_format=momentum_format) for w in (converted.weight, plain)
    ]
    for optimizer in optimizers:
        run(optimizer, [0, 1])
    converted.to(device, torch.float64, memory_format=torch.channels_last)
    for optimizer in optimizers:
        run(optimizer, [2, 3])
    assert_near(converted.weight, plain, 1e-4)


def test_weights_that_move_between_steps(device):
    weights = parameter(9, device=device)
    reference, optimizer, earlier = Reference(weights), SGTheoPouLA([weights]), []
    for seed in range(3):
        earlier.append((weights.data, weights.data.clone()))
        weights.data = weights.data.clone()
        run(optimizer, [seed])
        reference.step(weights.grad)
    reference.check(weights)
    assert_same(*zip(*earlier, strict=True))


def sparse_gradient(device):
    table = nn.Embedding(5, 3, sparse=True, device=device)
    table(torch.tensor([1], device=device)).sum().backward()
    return [table.weight]


def with_gradients(*tensors):
    for tensor in tensors:
        tensor.requires_grad_().grad = torch.ones_like(tensor)
    return list(tensors)


def overlapping(device):
    buffer = torch.ones(10, device=device)
    return with_gradients(buffer[:6], buffer[4:])


def resized(device):
    [weights] = with_gradients(torch.ones(3, device=device))
    weights.data = torch.ones(30, device=device)
    return [weights]


def freed(device, offset=0):
    [weights] = with_gradients(torch.ones(100, device=device)[offset:])
    weights.untyped_storage().resize_(0)
    return [weights]


REFUSED = {
    "gradient of parameter 1 of group 0 is torch.sparse_coo": sparse_gradient,
    "not on meta": lambda _: with_gradients(torch.ones(3, device="meta")),
    "not torch.complex64": lambda at: with_gradients(torch.ones(3, dtype=torch.cfloat, device=at)),
    "elements that share memory": lambda at: with_gradients(torch.ones(1, device=at).expand(3)),
    "parameter 2 of group 0 overlaps that of parameter 1": overlapping,
    "must have its shape": resized,
    "no memory of its own": freed,
    "is a Tensor with no memory": lambda at: freed(at, offset=8),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause_and_change_nothing(device, message):
    sound = parameter(3, device=device)
    give_gradients([sound], 0)
    before = copies([sound])
    with pytest.raises(RuntimeError, match=message):
        SGTheoPouLA([sound, *REFUSED[message](device)]).step()
    assert_same([sound], before)


def test_a_wrapper_with_an_address_but_no_memory_is_refused():
    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    weights = parameter(4)
    weights.grad = torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), storage_offset=8)
    with pytest.raises(RuntimeError, match="is a Wrapper with no memory"):
        SGTheoPouLA([weights]).step()


def test_a_plain_subclass_is_stepped():
    weights = type("Tagged", (nn.Parameter,), {})(torch.ones(3))
    reference = Reference(weights)
    run(SGTheoPouLA([weights]), [0])
    reference.step(weights.grad)
    reference.check(weights)


def test_tied_weights_in_two_groups_are_refused():
    weights = parameter(3)
    optimizer = SGTheoPouLA([{"params": weights}, {"params": nn.Parameter(weights.data)}])
    with pytest.raises(RuntimeError, match="must be in one group"):
        run(optimizer, [0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("momentum", torch.zeros(3, dtype=torch.uint8)),
        ("scales", torch.zeros(1)),
        ("beta1_product", 2),
        ("strides", (2,)),
    ],
)
def test_a_state_that_was_tampered_with_is_refused(name, value):
    weights = parameter(1000)
    optimizer = SGTheoPouLA([weights], momentum_format="8bit")
    run(optimizer, [0])
    optimizer.state[weights][name] = value
    with pytest.raises(RuntimeError, match="state of parameter 0 of group 0 does not fit"):
        optimizer.step()
