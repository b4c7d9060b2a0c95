name: napari-hact
display_name: HACT
visibility: public
categories: ["Segmentation", "Measurement"]
contributions:
  commands:
    - id: napari-hact.review
      title: Classify an H&E region
      python_name: napari_hact.viewer.review.dock:ReviewDock
    - id: napari-hact.pipeline
      title: Run the stages one at a time
      python_name: napari_hact.viewer.pipeline.dock:PipelineDock
    - id: napari-hact.train
      title: Train a model on your own cases
      python_name: napari_hact.viewer.train.dock:TrainDock
    - id: napari-hact.sample
      title: Open the skin sample
      python_name: napari_hact.viewer.state.reader:sample_layers
    - id: napari-hact.breast_sample
      title: Download and open the breast sample
      python_name: napari_hact.viewer.breast_sample:breast_layers
    - id: napari-hact.read
      title: Open a slide
      python_name: napari_hact.viewer.state.reader:reader_for
  readers:
    - command: napari-hact.read
      accepts_directories: false
      # napari asks for a reader by the ending alone, so those of other fields' files stay out.
      filename_patterns:
        ["*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.vms", "*.vmu", "*.svslide", "*.avs"]
  widgets:
    - command: napari-hact.review
      display_name: Review
    - command: napari-hact.pipeline
      display_name: Pipeline
    - command: napari-hact.train
      display_name: Train
  sample_data:
    - command: napari-hact.breast_sample
      key: breast
      display_name: H&E breast, DCIS (BRACS, downloads 1 MB)
    - command: napari-hact.sample
      key: skin
      display_name: H&E skin (CMU-1)
