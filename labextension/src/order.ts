import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import type { ICellModel } from '@jupyterlab/cells';
import { PageConfig } from '@jupyterlab/coreutils';
import { INotebookTracker, type NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';

import { withFresh } from './reading';

/** The cells whose next run asks again. The flag goes into the request, and never into the notebook. */
export const fresh = new WeakSet<ICellModel>();

/** Lab's page is told the root. Notebook 7's has it only as a file URL, from the language server extension. */
function serverRoot(): string {
  // The pattern leaves /home/a, c:/a or //host/a.
  const scheme = /^file:(\/\/\/(?=[a-z]:)|\/\/(?=\/))?/i;
  return (
    PageConfig.getOption('serverRoot') || decodeURIComponent(PageConfig.getOption('rootUri')).replace(scheme, '')
  );
}

/** Where the notebook is, and the order of its code cells, at this moment. */
function position(context: NotebookPanel['context']) {
  const root = serverRoot();
  const cells = [...context.model.cells].filter(cell => cell.type === 'code');
  return { path: context.localPath, ...(root && { root }), cells: cells.map(cell => cell.id) };
}

/** Tells the kernel, with each cell that runs, where the cell stands in its notebook. */
export const order: JupyterFrontEndPlugin<void> = {
  id: 'axon-nb:order',
  description: 'Sends the path and cell order of a notebook with each cell that runs.',
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_app, notebooks: INotebookTracker) => {
    const wrapped = new WeakSet<Kernel.IKernelConnection>();

    // Lab has no hook for a request's metadata. Each open notebook has its own connection, even to a
    // shared kernel, and all its views use that one; a new kernel brings a new connection.
    const wrap = (panel: NotebookPanel) => {
      const kernel = panel.sessionContext.session?.kernel;
      if (!kernel || wrapped.has(kernel)) {
        return;
      }
      wrapped.add(kernel);
      const send = kernel.requestExecute.bind(kernel);
      const { context } = panel;
      kernel.requestExecute = (content, disposeOnDone, metadata) => {
        if (!metadata?.cellId) {
          return send(content, disposeOnDone, metadata);
        }
        const cell = [...context.model.cells].find(each => each.id === metadata.cellId);
        const code = cell && fresh.delete(cell) ? withFresh(content.code) : content.code;
        return send({ ...content, code }, disposeOnDone, { ...metadata, axon: position(context) });
      };
    };

    const watch = (panel: NotebookPanel) => {
      wrap(panel);
      panel.sessionContext.kernelChanged.connect(() => {
        wrap(panel);
      }, panel);
    };

    notebooks.forEach(watch);
    notebooks.widgetAdded.connect((_tracker, panel) => {
      watch(panel);
    });
  }
};
