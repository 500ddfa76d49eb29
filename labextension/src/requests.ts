/** Sends the page to the kernel, in the metadata of execute requests. docs/development.md has the format. */

import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import type { ICellModel } from '@jupyterlab/cells';
import { PageConfig } from '@jupyterlab/coreutils';
import { type INotebookModel, INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';

import { codeCells, describe, idOf, lastShown, queueOf } from './page';
import { read, type Reading, withFresh } from './reading';

const LOADS = /^(%%?axon|%load_ext +axon_nb|import +axon_nb|from +axon_nb)\b/m;

/** The cells whose next run asks again. The flag goes into the request, and never into the notebook. */
export const fresh = new WeakSet<ICellModel>();

/** The page as it was when one gesture, such as Run All, began. All the gesture's requests share it. */
interface Snapshot {
  id: string;
  /** Dropped once a request is sure to have given it to axon_nb, so that Run All does not send it with every cell. */
  cells?: string[];
  /** The cells that the gesture has queued. */
  queued: Set<ICellModel>;
  /** The id of the cell that it sent last. From it the kernel learns of requests that it dropped. */
  last?: string;
}

/** A cell that Lab is about to send, with what it showed before its outputs were cleared. */
interface Scheduled {
  snapshot: Snapshot;
  cell: ICellModel;
  before: Reading;
}

const scheduled = new WeakMap<INotebookModel, Scheduled>();

/** Adds a cell to the gesture under way, or starts one. Lab queues all of a gesture's cells without yielding. */
function schedule(notebook: INotebookModel, cell: ICellModel): Scheduled {
  let snapshot = scheduled.get(notebook)?.snapshot;
  if (!snapshot || snapshot.queued.has(cell)) {
    snapshot = { id: UUID.uuid4(), cells: codeCells(notebook).map(describe), queued: new Set() };
    queueMicrotask(() => scheduled.delete(notebook));
  }
  snapshot.queued.add(cell);
  const next = { snapshot, cell, before: lastShown(cell) };
  scheduled.set(notebook, next);
  return next;
}

/** The cell that a request is for, if any. Another extension may run one without Lab's signal. */
function scheduledAs(notebook: INotebookModel, id: unknown): Scheduled | undefined {
  const next = scheduled.get(notebook);
  if (next && next.cell.id === id) {
    return next;
  }
  const cell = id ? codeCells(notebook).find(each => each.id === id) : undefined;
  return cell && schedule(notebook, cell);
}

/** Lab's page is told the root. Notebook 7's has it only as a file URL, from the language server extension. */
function serverRoot(): string {
  // The pattern leaves /home/a, c:/a or //host/a.
  const scheme = /^file:(\/\/\/(?=[a-z]:)|\/\/(?=\/))?/i;
  return (
    PageConfig.getOption('serverRoot') || decodeURIComponent(PageConfig.getOption('rootUri')).replace(scheme, '')
  );
}

/**
 * Makes a kernel connection send the page with each cell. Lab has no hook for a request's metadata.
 * Each open notebook has its own connection, even to a shared kernel, and all its views use that one.
 */
function sendPage(kernel: Kernel.IKernelConnection, context: NotebookPanel['context']): void {
  const send = kernel.requestExecute.bind(kernel);
  kernel.requestExecute = (content, disposeOnDone, metadata) => {
    const next = scheduledAs(context.model, metadata?.cellId);
    if (!next) {
      return send(content, disposeOnDone, metadata);
    }
    const { snapshot, cell, before } = next;
    const root = serverRoot();
    const axon = {
      path: context.localPath,
      ...(root && { root }),
      page: snapshot.id,
      ...(snapshot.cells && { cells: snapshot.cells }),
      ...(snapshot.last && { follows: snapshot.last }),
      ...(before.rows.length > 0 && { rows: before.rows })
    };
    snapshot.last = idOf(cell);
    const code = fresh.delete(cell) ? withFresh(content.code) : content.code;
    const future = send({ ...content, code }, disposeOnDone, { ...metadata, cellId: idOf(cell), axon });
    queueOf(context.model.sharedModel).add(idOf(cell), before, future.done);
    // If such a cell fails instead, the kernel drops the rest of the gesture, unless it was told to go on.
    const loads = LOADS.test(code) || before.calls.some(call => call.source === read(cell).source);
    if (loads && content.stop_on_error !== false) {
      snapshot.cells = undefined;
    }
    return future;
  };
}

export const requests: JupyterFrontEndPlugin<void> = {
  id: 'axon-nb:requests',
  description: 'Tells the kernel what the notebook shows, with each cell that runs.',
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_app, notebooks: INotebookTracker) => {
    // This signal comes just before Lab clears the cell's outputs, and the request just after.
    NotebookActions.executionScheduled.connect((_sender, { notebook, cell }) => {
      if (notebook.model) {
        schedule(notebook.model, cell.model);
      }
    });

    const wrapped = new WeakSet<Kernel.IKernelConnection>();
    const watch = (panel: NotebookPanel) => {
      const wrap = () => {
        const kernel = panel.sessionContext.session?.kernel;
        if (kernel && !wrapped.has(kernel)) {
          wrapped.add(kernel);
          sendPage(kernel, panel.context);
        }
      };
      wrap();
      panel.sessionContext.kernelChanged.connect(wrap, panel);
    };

    notebooks.forEach(watch);
    notebooks.widgetAdded.connect((_tracker, panel) => {
      watch(panel);
    });
  }
};
