import type { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import { CodeMirrorEditor, IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { INotebookTracker, type NotebookPanel } from '@jupyterlab/notebook';
import type { PanelLayout } from '@lumino/widgets';

import { opened, warn } from './answers';
import { type Action, ACTIONS, Bar } from './bar';
import { askIcon } from './icons';
import { fresh } from './order';
import { followLink, insertBelow } from './placing';
import { setProse } from './prose';
import { outOfLine, read } from './reading';

const bars = new WeakMap<Cell, Bar>();

async function perform(app: JupyterFrontEnd, panel: NotebookPanel, cell: Cell, action: Action): Promise<void> {
  const bar = bars.get(cell);
  if (!bar?.can(action)) {
    return;
  }
  panel.content.deselectAll();
  panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
  if (action === 'ask-again') {
    fresh.add(cell.model);
    await app.commands.execute('notebook:run-cell').finally(() => fresh.delete(cell.model));
  } else if (action === 'timeline') {
    await app.commands.execute('axon-nb:threads', { state: { view: 'timeline', thread: bar.threadId } });
  } else if (action === 'compare') {
    bar.compare();
  } else {
    await bar.step(action === 'next' ? 1 : -1);
  }
}

/** Keeps a bar on each `%%axon` cell that Lab has drawn. */
function decorate(app: JupyterFrontEnd, panel: NotebookPanel, languages: IEditorLanguageRegistry): void {
  const { context } = panel;
  const awaited = new WeakSet<Cell>();
  let frame = 0;

  const addBar = (cell: Cell) => {
    const bar = new Bar(context, cell.model as ICodeCellModel, (action, byMouse) => {
      if (byMouse) {
        cell.node.focus({ preventScroll: true }); // where Lab's shortcuts work, undo among them
      }
      perform(app, panel, cell, action).catch(warn);
    });
    const layout = cell.layout as PanelLayout;
    layout.insertWidget(layout.widgets.findIndex(part => part.hasClass('jp-Cell-inputWrapper')) + 1, bar);
    bars.set(cell, bar);
  };

  const refresh = () => {
    frame = 0;
    if (panel.isDisposed) {
      return;
    }
    const stale = outOfLine(context.model.cells);
    for (const cell of panel.content.widgets) {
      const isAxon = !!read(cell.model).line;
      if (!cell.editor) {
        if (isAxon && !awaited.has(cell)) {
          awaited.add(cell);
          void cell.ready.then(schedule);
        }
        continue;
      }
      if (isAxon !== bars.has(cell)) {
        if (isAxon) {
          addBar(cell);
        } else {
          bars.get(cell)?.dispose();
          bars.delete(cell);
        }
        if (cell.editor instanceof CodeMirrorEditor) {
          void setProse(cell.editor, languages, () => bars.has(cell));
        }
      }
      bars.get(cell)?.refresh(stale.has(cell.model));
    }
  };
  const schedule = () => {
    frame ||= requestAnimationFrame(refresh);
  };
  const keep = () => {
    if ([...context.model.cells].some(cell => read(cell).calls.length)) {
      opened(context.localPath);
    }
    schedule();
  };

  void context.ready.then(() => {
    if (!panel.isDisposed) {
      context.model.contentChanged.connect(schedule, panel);
      context.pathChanged.connect(keep, panel);
      keep();
      followLink(panel).catch(warn);
    }
  });
}

export const cells: JupyterFrontEndPlugin<void> = {
  id: 'axon-nb:cells',
  description: 'Shows the thread, state and answers of each %%axon cell, and inserts new ones.',
  autoStart: true,
  requires: [INotebookTracker, IEditorLanguageRegistry],
  optional: [ICommandPalette],
  activate: (app, notebooks: INotebookTracker, languages: IEditorLanguageRegistry, palette: ICommandPalette | null) => {
    notebooks.forEach(panel => {
      decorate(app, panel, languages);
    });
    notebooks.widgetAdded.connect((_tracker, panel) => {
      decorate(app, panel, languages);
    });

    const current = () => (app.shell.currentWidget === notebooks.currentWidget ? notebooks.currentWidget : null);
    app.commands.addCommand('axon-nb:insert', {
      label: args => (args.toolbar ? '' : 'Insert Axon Cell Below'),
      caption: 'Insert an %%axon cell below',
      icon: args => (args.toolbar ? askIcon : undefined),
      isEnabled: args => !!args.toolbar || !!current(),
      execute: () => notebooks.currentWidget && insertBelow(notebooks.currentWidget)
    });
    palette?.addItem({ command: 'axon-nb:insert', category: 'Axon' });

    for (const [action, label] of Object.entries(ACTIONS) as [Action, string][]) {
      app.commands.addCommand(`axon-nb:${action}`, {
        label,
        isEnabled: () => {
          const cell = current()?.content.activeCell;
          return !!cell && !!bars.get(cell)?.can(action);
        },
        execute: () => {
          const panel = current();
          return panel?.content.activeCell && perform(app, panel, panel.content.activeCell, action).catch(warn);
        }
      });
      palette?.addItem({ command: `axon-nb:${action}`, category: 'Axon' });
    }
  }
};
