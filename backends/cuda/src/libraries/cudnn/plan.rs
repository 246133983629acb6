//! Compiles a graph with the engine that cuDNN recommends, and queues it.

use std::ffi::c_void;
use std::ptr;

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_A;
use cudarc::cudnn::sys::cudnnStatus_t::CUDNN_STATUS_NOT_SUPPORTED;

use super::descriptor::{Descriptor, Draft};
use super::graph::{ALIGNMENT, Graph, Place, Values, identity};
use super::{Cudnn, Functions, call};
use crate::{Cuda, Error, Slice};

/// In bytes, for each part of the workspace. It is what an allocation of its own would have.
const PART_ALIGNMENT: usize = 256;

/// A question about `graph` for cuDNN's heuristics.
pub fn heuristics(graph: Draft) -> Result<Draft, Error> {
    Draft::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
        .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph.finish()?)?
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, &[CUDNN_HEUR_MODE_A])
}

/// Engine configurations, with the best first. There is at least one.
pub fn recommended(heuristics: Draft) -> Result<Vec<Descriptor>, Error> {
    let kind = CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
    let configurations = heuristics.finish()?.list(CUDNN_ATTR_ENGINEHEUR_RESULTS, kind)?;
    if configurations.is_empty() {
        let code = CUDNN_STATUS_NOT_SUPPORTED as u32;
        return Err(Functions::get()?.explain("the search for a cuDNN engine", code));
    }
    Ok(configurations)
}

/// Makes an execution plan, which takes a second or so.
pub fn compile(configuration: &Descriptor) -> Result<Descriptor, Error> {
    Draft::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
        .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)?
        .finish()
}

/// A graph that is compiled for one device.
#[derive(Debug)]
pub struct Plan {
    /// It is only taken to be dropped, which unloads kernels and so needs the context.
    compiled: Option<Descriptor>,
    tensors: Vec<Values>,
    engine_bytes: usize,
    cuda: Cuda,
}

// SAFETY: descriptors may move between threads, and no clone of these is outside the plan.
unsafe impl Send for Plan {}

impl Plan {
    pub fn new(cudnn: &Cudnn, graph: Graph) -> Result<Self, Error> {
        let _current = cudnn.cuda.enter()?;
        let described = graph.describe()?.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &[cudnn.handle])?;
        let configurations = recommended(heuristics(described)?)?;
        let compiled = compile(&configurations[0]).or_else(|refusal| {
            configurations[1..].iter().find_map(|other| compile(other).ok()).ok_or(refusal)
        })?;
        let engine_bytes = compiled.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)? as usize;
        let (compiled, cuda) = (Some(compiled), cudnn.cuda.clone());
        Ok(Self { compiled, tensors: graph.tensors, engine_bytes, cuda })
    }

    /// For the scratch tensors, the engine, and the gap before an aligned address.
    pub fn workspace_bytes(&self) -> usize {
        self.tensors.iter().map(scratch_bytes).sum::<usize>() + self.engine_bytes + PART_ALIGNMENT
    }

    /// Queues it. `arguments` are in the order in which the graph declared them.
    pub fn run(&self, cudnn: &Cudnn, arguments: &[Slice], workspace: Slice) -> Result<(), Error> {
        if cudnn.cuda.info().ordinal != self.cuda.info().ordinal {
            return Err(Error::Misplaced("is on another device"));
        }
        for slice in arguments.iter().chain([&workspace]) {
            slice.check_device(&self.cuda)?;
        }
        check_room("cuDNN's workspace", self.workspace_bytes(), workspace.bytes())?;
        let pack = bind(&self.tensors, arguments, workspace.as_ptr())?;
        let plan = self.compiled.as_ref().map_or(ptr::null_mut(), Descriptor::as_ptr);
        let _current = self.cuda.enter()?;
        // SAFETY: every tensor lies inside its slice, and constants are read before this returns.
        unsafe { call!(cudnn.functions, cudnnBackendExecute(cudnn.handle, plan, pack.as_ptr())) }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let _current = self.cuda.enter();
        self.compiled = None;
    }
}

/// Tells cuDNN where each tensor is. The result points into `tensors`, at the constants.
fn bind(
    tensors: &[Values],
    arguments: &[Slice],
    workspace: *mut c_void,
) -> Result<Descriptor, Error> {
    let mut free = workspace.map_addr(|address| address.next_multiple_of(PART_ALIGNMENT));
    let (mut identities, mut pointers) = (Vec::new(), Vec::new());
    for (index, values) in tensors.iter().enumerate() {
        pointers.push(match &values.place {
            Place::Virtual => continue,
            Place::Constant(value) => ptr::from_ref(value).cast_mut().cast(),
            Place::Scratch => free,
            &Place::Argument { index, name, format } => {
                let slice = arguments[index];
                slice.check_format(name, &[format])?;
                check_room(name, values.layout.elements(), slice.len())?;
                if !slice.as_ptr().addr().is_multiple_of(ALIGNMENT) {
                    return Err(Error::Misplaced("for cuDNN is not aligned to 16 bytes"));
                }
                slice.as_ptr()
            }
        });
        identities.push(identity(index));
        free = free.wrapping_byte_add(scratch_bytes(values));
    }
    Draft::new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &[free])?
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &pointers)?
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &identities)?
        .finish()
}

fn scratch_bytes(values: &Values) -> usize {
    match values.place {
        Place::Scratch => {
            (values.layout.elements() * size_of::<f32>()).next_multiple_of(PART_ALIGNMENT)
        }
        _ => 0,
    }
}

fn check_room(name: &'static str, needed: usize, found: usize) -> Result<(), sgtula_core::Error> {
    sgtula_core::Error::check_length(name, needed, found.min(needed))
}
