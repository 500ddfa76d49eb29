import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { PageConfig } from '@jupyterlab/coreutils';
import { INotebookTracker } from '@jupyterlab/notebook';
import { homeIcon, searchIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { type Hooks, mount, type State, type View } from '../../axon_nb/views/static/view.js';
import { post, projectOf, queue } from './api';
import { showOver } from './dialog';
import { iconButton, threadsIcon } from './icons';
import { HAS_TABS, insert, jump } from './placing';

// Notebook 7 has no workspace to keep this in. Session storage outlives a reload in both.
const SAVED = `axon-nb:panel:${PageConfig.getBaseUrl()}`;

interface Saved {
  project?: string;
  state?: State;
  open?: boolean;
}

/** The threads of the current notebook's project. It asks the server nothing until it is shown. */
class Panel extends Widget {
  private view?: View;
  private readonly saved = JSON.parse(sessionStorage.getItem(SAVED) ?? '{}') as Saved;
  private readonly host = document.createElement('div');
  private readonly inTurn = queue();

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly notebooks: INotebookTracker
  ) {
    super();
    this.id = 'axon-panel';
    this.title.icon = threadsIcon;
    this.title.caption = 'Axon Threads';
    this.node.role = 'region';
    this.node.ariaLabel = this.title.caption;
    const header = document.createElement('header');
    header.append(
      Object.assign(document.createElement('h2'), { textContent: 'Axon' }),
      iconButton(homeIcon, "This project's threads", () => void this.follow('home')),
      iconButton(searchIcon, 'Search all threads', () => void app.commands.execute('axon-nb:search'))
    );
    this.node.append(header, this.host);
    notebooks.currentChanged.connect(() => {
      if (this.isVisible) {
        void this.follow();
      }
    });
    if (HAS_TABS && this.saved.open) {
      void app.restored.then(() => {
        // Unless it is told to show, Notebook 7 hides the sidebar again when a later plugin adds to it.
        (app.shell as { leftHandler?: { show(): void } }).leftHandler?.show();
        this.open();
      });
    }
  }

  open(): void {
    if (!this.isVisible) {
      this.app.shell.activateById(this.id);
    }
  }

  protected onAfterShow(): void {
    this.save({ open: true });
    void this.follow();
  }

  protected onAfterHide(): void {
    this.save({ open: false });
  }

  private readonly hooks: Hooks = {
    jump: async ({ path, cell }) => {
      this.save({ project: (await projectOf(path)).locator }); // so that the view stays when the notebook opens
      await jump(this.app, this.notebooks.currentWidget, path, cell);
    },
    continue: async ({ source, project }) => {
      const panel = this.notebooks.currentWidget;
      if (!panel || (await projectOf(panel.context.localPath)).locator !== project) {
        throw new Error("Open a notebook in this thread's project to continue it there.");
      }
      this.app.shell.activateById(panel.id);
      // Anywhere else, it would become the context of the thread's cells below it.
      await insert(panel, panel.content.widgets.length, source);
    }
  };

  /** Shows what is asked for. Else the view stays, unless the current notebook is in another project. */
  follow(asked?: State | 'home'): Promise<void> {
    return this.inTurn(async () => {
      await this.app.restored;
      const path = this.notebooks.currentWidget?.context.localPath;
      const project = await projectOf(path ?? '').catch(() => undefined);
      const home = { view: 'threads', project: project?.locator, title: project?.name };
      const moved = path && project && project.locator !== this.saved.project;
      const kept = asked === 'home' || moved ? undefined : this.saved.state;
      const state = typeof asked === 'object' ? asked : (kept ?? home);
      if (moved || !this.saved.project) {
        this.save({ project: project?.locator });
      }
      if (!this.view) {
        await this.start(state);
      } else if (state === home) {
        await this.view.show(state);
      } else if (state === asked) {
        await this.view.go(state);
      }
      if (asked) {
        (this.host.querySelector<HTMLElement>('.ax-open [data-nav]') ?? this.view)?.focus();
      }
    });
  }

  private save(change: Saved): void {
    sessionStorage.setItem(SAVED, JSON.stringify(Object.assign(this.saved, change)));
  }

  private async start(state: State): Promise<void> {
    const onState = (next: State) => {
      this.save({ state: next });
    };
    this.view = mount(this.host, { transport: post, state, hooks: this.hooks, onState });
    await this.view.ready;
    // Outside a notebook no shortcut of Lab's clashes with the view's keys.
    this.host.firstElementChild?.removeAttribute('data-lm-suppress-shortcuts');
  }
}

export const panel: JupyterFrontEndPlugin<void> = {
  id: 'axon-nb:panel',
  description: "Shows a project's threads in a side panel, and searches all of them.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer, ICommandPalette],
  activate: (app, notebooks: INotebookTracker, restorer: ILayoutRestorer | null, palette: ICommandPalette | null) => {
    const widget = new Panel(app, notebooks);
    app.shell.add(widget, 'left', { rank: 450 });
    restorer?.add(widget, widget.id);

    const show = (state?: State) => {
      widget.open();
      return widget.follow(state);
    };
    app.commands.addCommand('axon-nb:threads', {
      label: 'Show Axon Threads',
      execute: args => show(args.state as State | undefined)
    });
    app.commands.addCommand('axon-nb:search', {
      label: 'Search Axon Threads…',
      execute: () => {
        showOver('Search', { view: 'search' }, state => void show(state));
      }
    });
    for (const command of ['axon-nb:threads', 'axon-nb:search']) {
      palette?.addItem({ command, category: 'Axon' });
    }
  }
};
